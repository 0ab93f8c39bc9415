#include "models/backend/torch/runtime/gpus.h"

#include <ATen/ATen.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>
#include "sim/base/errors.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {

int Gpus::count() const {
  // Without a GPU, torch.export gives the process a guard that counts made-up ones.
  if (type_ == at::kCUDA && !at::hasCUDA()) return 0;
  return c10::impl::hasDeviceGuardImpl(type_) ? c10::impl::getDeviceGuardImpl(type_)->deviceCount()
                                              : 0;
}

std::string Gpus::name(std::int64_t gpu) const {
  return at::Device(type_, static_cast<c10::DeviceIndex>(gpu)).str();
}

std::string Gpus::why_there_are_none() const {
  return c10::impl::hasDeviceGuardImpl(type_) ? "LibTorch has CUDA, but finds no GPU or driver"
                                              : "this build's LibTorch has no CUDA";
}

const std::optional<std::string>& Gpus::fault(std::int64_t gpu) {
  const std::scoped_lock lock(mutex_);
  const auto [known, is_new] = faults_.try_emplace(gpu);
  try {
    // A GPU can be listed, and even hold tensors, though this LibTorch has no kernels for it.
    if (is_new) at::ones({1}, at::Device(name(gpu))).add(1).to(at::kCPU);
  } catch (const c10::Error& error) {
    known->second = split(error.what_without_backtrace(), '\n').front();
  }
  return known->second;
}

std::string Gpus::resolve(const std::string& wanted, int rank) {
  if (wanted == "cpu") return wanted;
  const int gpus = count();
  if (gpus == 0 && wanted == "auto") return "cpu";
  if (gpus == 0) {
    throw InputError(text("cannot use {}: {}. Use 'cpu' or 'auto', or see docs/gpu.md", wanted,
                          why_there_are_none()));
  }
  const bool is_named = wanted.starts_with("cuda:");
  const std::int64_t first = is_named ? parse_integer(wanted.substr(5)).value_or(gpus) : rank;
  if (is_named && first >= gpus)
    throw InputError(text("there is no {}; the last GPU is {}", wanted, name(gpus - 1)));

  std::vector<std::string> faults;
  for (int tried = 0; tried < (is_named ? 1 : gpus); ++tried) {
    const std::int64_t gpu = (first + tried) % gpus;
    if (!fault(gpu)) {
      if (!faults.empty()) log_warning(text("{}, so {} is used", joined(faults, "; "), name(gpu)));
      return name(gpu);
    }
    faults.push_back(text("this LibTorch cannot run on {} ({})", name(gpu), *fault(gpu)));
  }
  if (wanted != "auto") {
    throw InputError(text("{}. Use 'cpu' or 'auto', or a PyTorch that was built for this GPU",
                          joined(faults, "; ")));
  }
  log_warning(joined(faults, "; ") + ", so the CPU is used");
  return "cpu";
}

std::vector<std::string> Gpus::usable() {
  resolve("cuda", 0);  // It says why, if there is none.
  std::vector<std::string> names;
  for (int gpu = 0; gpu < count(); ++gpu) {
    if (fault(gpu)) {
      log_warning(text("this LibTorch cannot run on {} ({})", name(gpu), *fault(gpu)));
    } else {
      names.push_back(name(gpu));
    }
  }
  return names;
}

std::vector<std::string> Gpus::describe() {
  if (count() == 0) return {"none: " + why_there_are_none()};
  std::vector<std::string> lines;
  for (int gpu = 0; gpu < count(); ++gpu) {
    if (fault(gpu)) {
      lines.push_back(text("{}, unusable: {}", name(gpu), *fault(gpu)));
      continue;
    }
    const auto [free, total] =
        c10::getDeviceAllocator(type_)->getMemoryInfo(static_cast<c10::DeviceIndex>(gpu));
    lines.push_back(text("{}, {} free of {}", name(gpu), bytes_text(static_cast<double>(free)),
                         bytes_text(static_cast<double>(total))));
  }
  return lines;
}

double Gpus::free_memory(const std::string& device) {
  const at::Device gpu(device);
  at::globalContext().lazyInitDevice(gpu.type());
  const c10::DeviceGuard on_gpu(gpu);
  c10::DeviceAllocator* allocator = c10::getDeviceAllocator(gpu.type());
  // The driver counts as taken the blocks that earlier runs left in LibTorch's cache.
  allocator->emptyCache();
  return static_cast<double>(allocator->getMemoryInfo(gpu.index()).first);
}

}  // namespace starling
