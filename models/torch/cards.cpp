#include "models/torch/cards.h"

#include <ATen/ATen.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>
#include "sim/errors.h"
#include "sim/log.h"
#include "sim/text/strings.h"

namespace starling {

int Cards::count() const {
  // Without a card, torch.export gives the process a guard that counts made-up ones.
  if (type_ == at::kCUDA && !at::hasCUDA()) return 0;
  return c10::impl::hasDeviceGuardImpl(type_) ? c10::impl::getDeviceGuardImpl(type_)->deviceCount()
                                              : 0;
}

std::string Cards::name(std::int64_t card) const {
  return at::Device(type_, static_cast<c10::DeviceIndex>(card)).str();
}

std::string Cards::why_there_are_none() const {
  return c10::impl::hasDeviceGuardImpl(type_) ? "LibTorch has CUDA, but finds no card or driver"
                                              : "this build's LibTorch has no CUDA";
}

const std::optional<std::string>& Cards::fault(std::int64_t card) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = faults_.try_emplace(card);
  try {
    // A card can be listed, and even hold tensors, though this LibTorch has no kernels for it.
    if (is_new) at::ones({1}, at::Device(name(card))).add(1).to(at::kCPU);
  } catch (const c10::Error& error) {
    known->second = split(error.what_without_backtrace(), '\n').front();
  }
  return known->second;
}

std::string Cards::resolve(const std::string& wanted, int rank) {
  if (wanted == "cpu") return wanted;
  const int cards = count();
  if (cards == 0 && wanted == "auto") return "cpu";
  if (cards == 0) {
    throw InputError(text("cannot use {}: {}. Use 'cpu' or 'auto', or see docs/gpu.md", wanted,
                          why_there_are_none()));
  }
  const bool is_named = wanted.starts_with("cuda:");
  const std::int64_t first = is_named ? parse_integer(wanted.substr(5)).value_or(cards) : rank;
  if (is_named && first >= cards)
    throw InputError(text("there is no {}; the last card is {}", wanted, name(cards - 1)));

  std::vector<std::string> faults;
  for (int tried = 0; tried < (is_named ? 1 : cards); ++tried) {
    const std::int64_t card = (first + tried) % cards;
    if (!fault(card)) {
      if (!faults.empty()) log_warning(text("{}, so {} is used", joined(faults, "; "), name(card)));
      return name(card);
    }
    faults.push_back(text("this LibTorch cannot run on {} ({})", name(card), *fault(card)));
  }
  if (wanted != "auto") {
    throw InputError(text("{}. Use 'cpu' or 'auto', or a PyTorch that was built for this card",
                          joined(faults, "; ")));
  }
  log_warning(joined(faults, "; ") + ", so the CPU is used");
  return "cpu";
}

std::vector<std::string> Cards::usable() {
  resolve("cuda", 0);  // It says why, if there is none.
  std::vector<std::string> names;
  for (int card = 0; card < count(); ++card) {
    if (fault(card)) {
      log_warning(text("this LibTorch cannot run on {} ({})", name(card), *fault(card)));
    } else {
      names.push_back(name(card));
    }
  }
  return names;
}

std::vector<std::string> Cards::describe() {
  if (count() == 0) return {"none: " + why_there_are_none()};
  std::vector<std::string> lines;
  for (int card = 0; card < count(); ++card) {
    if (fault(card)) {
      lines.push_back(text("{}, unusable: {}", name(card), *fault(card)));
      continue;
    }
    const auto [free, total] =
        c10::getDeviceAllocator(type_)->getMemoryInfo(static_cast<c10::DeviceIndex>(card));
    lines.push_back(text("{}, {} free of {}", name(card), bytes_text(static_cast<double>(free)),
                         bytes_text(static_cast<double>(total))));
  }
  return lines;
}

double Cards::free_memory(const std::string& device) {
  const at::Device card(device);
  at::globalContext().lazyInitDevice(card.type());
  const c10::DeviceGuard on_card(card);
  c10::DeviceAllocator* allocator = c10::getDeviceAllocator(card.type());
  // The driver counts as taken the blocks that earlier runs left in LibTorch's cache.
  allocator->emptyCache();
  return static_cast<double>(allocator->getMemoryInfo(card.index()).first);
}

}  // namespace starling
