#include "models/torch/runtime.h"

#include <ATen/ATen.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <array>
#include <bit>
#include "sim/text/strings.h"

namespace starling {

Runtime::Runtime(const ComputeSettings& settings)
    : options_(at::TensorOptions(
                   at::Device(settings.device == "auto" ? resolve_device("auto") : settings.device))
                   .dtype(std::array{at::kFloat, at::kDouble, at::kHalf, at::kBFloat16}.at(
                       static_cast<std::size_t>(settings.number)))),
      integer_(std::array{at::kChar, at::kShort, at::kInt, at::kLong}.at(
          std::countr_zero(settings.integer_bits / 8U))),
      batched_(settings.batched),
      tuned_(settings.tuned_kernels && device().is_cpu() && !batched_ &&
             settings.number_bits() >= 32),
      packs_messages_(settings.pack_messages) {
  if (!device().is_cuda()) return;
  at::globalContext().setDeterministicCuDNN(true);
  at::globalContext().setBenchmarkCuDNN(false);
  at::globalContext().setAllowTF32CuDNN(false);  // It would keep only 10 bits of a float32.
}

at::Tensor Runtime::borrow(const void* values, std::int64_t count, at::ScalarType type) {
  return at::from_blob(const_cast<void*>(values), {count}, at::TensorOptions(type));
}

at::Tensor Runtime::send(const at::Tensor& host, at::ScalarType type) const {
  const at::Tensor staged =
      at::empty(host.sizes(), at::TensorOptions(type).pinned_memory(!device().is_cpu()))
          .copy_(host);
  return staged.to(device(), type, /*non_blocking=*/true);
}

std::vector<double> Runtime::to_host(const at::Tensor& tensor) {
  const at::Tensor host = tensor.to(at::kCPU).to(at::kDouble).contiguous();
  return {host.data_ptr<double>(), host.data_ptr<double>() + host.numel()};
}

at::Tensor Runtime::uniform(const at::Tensor& keys, std::int64_t stream, std::int64_t count) const {
  // SplitMix64, as in Random. Tensors have only signed shifts, so the sign bits are masked off.
  const auto high = [](const at::Tensor& z, int shift) {
    return at::bitwise_right_shift(z, shift).bitwise_and_(
        static_cast<std::int64_t>(~std::uint64_t{0} >> static_cast<unsigned>(shift)));
  };
  const auto word = [](std::uint64_t bits) { return static_cast<std::int64_t>(bits); };
  at::Tensor z = at::arange(count, keys.options())
                     .mul_(word(0x9e3779b97f4a7c15))
                     .add_(word(subkey(0, stream)))
                     .add(keys.unsqueeze(1));
  z.bitwise_xor_(high(z, 30)).mul_(word(0xbf58476d1ce4e5b9));
  z.bitwise_xor_(high(z, 27)).mul_(word(0x94d049bb133111eb));
  return high(z, 40).to(arithmetic()).mul_(0x1p-24);
}

std::string resolve_device(const std::string& wanted, int rank) {
  if (wanted == "cpu") return wanted;
  const at::CUDAHooksInterface& cuda = at::detail::getCUDAHooks();
  const int cards = cuda.hasCUDA() ? cuda.deviceCount() : 0;
  if (wanted == "auto" && cards == 0) return "cpu";
  const std::int64_t card = wanted.starts_with("cuda:")
                                ? parse_integer(wanted.substr(5)).value_or(cards)
                                : rank % std::max(cards, 1);
  if (card < cards) return text("cuda:{}", card);
  if (cards > 0)
    throw InputError(text("there is no {}; the last card is cuda:{}", wanted, cards - 1));
  throw InputError(text(
      "cannot use {}: {}. Use 'cpu' or 'auto'", wanted,
      cuda.isBuilt()
          ? "LibTorch finds no CUDA card or driver"
          : "this build's LibTorch has no CUDA; tools/starling builds with it if STARLING_CUDA=1"));
}

std::vector<std::string> describe_cards() {
  const at::CUDAHooksInterface& cuda = at::detail::getCUDAHooks();
  if (!cuda.isBuilt()) return {"none: this build's LibTorch has no CUDA"};
  if (!cuda.hasCUDA()) return {"none: LibTorch has CUDA, but finds no card or driver"};
  at::globalContext().lazyInitDevice(at::kCUDA);
  std::vector<std::string> cards;
  for (c10::DeviceIndex card = 0; card < cuda.deviceCount(); ++card) {
    const auto [free, total] = c10::getDeviceAllocator(at::kCUDA)->getMemoryInfo(card);
    cards.push_back(text("cuda:{}, {} free of {}", int{card}, bytes_text(static_cast<double>(free)),
                         bytes_text(static_cast<double>(total))));
  }
  return cards;
}

}  // namespace starling
