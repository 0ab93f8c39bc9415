#include "models/torch/runtime.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/from_blob.h>

#include "models/cpu/kernels.h"
#include "sim/text/strings.h"

namespace starling {

Runtime::Runtime(const ComputeSettings& settings)
    : options_(at::TensorOptions(at::Device(resolve_device(settings.device)))
                   .dtype(settings.number_bits == 64 ? at::kDouble : at::kFloat)),
      tuned_(settings.tuned_kernels && options_.device().is_cpu()),
      packs_messages_(settings.pack_messages) {}

at::Tensor Runtime::borrow(const void* values, std::int64_t count, at::ScalarType type) const {
  return at::from_blob(const_cast<void*>(values), {count}, at::TensorOptions(type))
      .to(options_.device());
}

at::Tensor Runtime::from_host(std::span<const double> values) const {
  return view(values).to(options_, /*non_blocking=*/false, /*copy=*/true);
}

std::vector<double> Runtime::to_host(const at::Tensor& tensor) {
  const at::Tensor host = tensor.to(at::kCPU, at::kDouble).contiguous();
  return {host.data_ptr<double>(), host.data_ptr<double>() + host.numel()};
}

double Runtime::largest_magnitude(const at::Tensor& tensor) const {
  if (!tuned_) return tensor.abs().max().item<double>();
  return with_numbers(tensor, [&]<class T>(T* numbers) -> double {
    return cpu_kernels<T>().largest_magnitude(numbers, tensor.numel());
  });
}

std::string resolve_device(const std::string& wanted) {
  if (wanted == "cpu") return wanted;
  const at::CUDAHooksInterface& cuda = at::detail::getCUDAHooks();
  const int cards = cuda.hasCUDA() ? cuda.deviceCount() : 0;
  if (wanted == "auto") return cards > 0 ? "cuda:0" : "cpu";
  const std::int64_t card = wanted == "cuda" ? 0 : parse_integer(wanted.substr(5)).value_or(cards);
  if (card < cards) return text("cuda:{}", card);
  if (cards > 0)
    throw InputError(text("there is no {}; the last card is cuda:{}", wanted, cards - 1));
  throw InputError(text("cannot use {}: {}. Use 'cpu' or 'auto'", wanted,
                        cuda.isBuilt() ? "LibTorch finds no CUDA card or driver"
                                       : "this build's LibTorch has no CUDA"));
}

}  // namespace starling
