#include "models/backend/torch/runtime/runtime.h"

#include <ATen/ATen.h>
#include <array>
#include <bit>
#include "models/backend/cpu/kernels.h"
#include "models/backend/torch/runtime/process_settings.h"

namespace starling {
namespace {

std::optional<Work::Obstacle> obstacle_in(const ComputeSettings& settings) {
  if (settings.device != "cpu") return {{"runtime.device", "the tuned kernels are for the CPU"}};
  if (settings.batched) return {{"runtime.batch", "the tuned kernels take one model at a time"}};
  if (!settings.tuned_kernels) return {{"runtime.kernels", "it asks for LibTorch's kernels"}};
  return std::nullopt;
}

}  // namespace

Runtime::Runtime(const ComputeSettings& settings)
    : options_(at::TensorOptions(at::Device(settings.device))
                   .dtype(std::array{at::kFloat, at::kDouble, at::kHalf, at::kBFloat16}.at(
                       static_cast<std::size_t>(settings.number)))),
      integer_(std::array{at::kChar, at::kShort, at::kInt, at::kLong}.at(
          std::countr_zero(settings.integer_bits / 8U))),
      batched_(settings.batched),
      runs_in_windows_(settings.runs_in_windows()),
      pass_sizes_(settings),
      obstacle_(obstacle_in(settings)),
      gives_up_(settings.gives_up) {
  if (!device().is_cpu()) prepare_for_gpus(settings.tf32);
}

at::Tensor Runtime::for_training(const at::Tensor& stored) const {
  if (!is_tuned_in_bfloat16() || stored.scalar_type() != at::kBFloat16)
    return stored.to(training_type());
  at::Tensor wide = at::empty(stored.sizes(), at::kFloat);
  cpu_kernels<float>().bfloat16.widen(bits_of(stored.contiguous()), wide.numel(),
                                      wide.data_ptr<float>());
  return wide;
}

at::Tensor Runtime::for_storing(const at::Tensor& trained) const {
  if (!is_tuned_in_bfloat16() || trained.scalar_type() != at::kFloat)
    return trained.to(options_.dtype());
  at::Tensor narrow = at::empty(trained.sizes(), options_);
  cpu_kernels<float>().bfloat16.narrow(trained.contiguous().data_ptr<float>(), narrow.numel(),
                                       bits_of(narrow));
  return narrow;
}

at::Tensor Runtime::borrow(const void* values, std::int64_t count, at::ScalarType type) {
  return at::from_blob(const_cast<void*>(values), {count}, at::TensorOptions(type));
}

at::Tensor Runtime::send(const at::Tensor& host, at::Device device, at::ScalarType type) {
  const at::Tensor staged =
      at::empty(host.sizes(), at::TensorOptions(type).pinned_memory(!device.is_cpu())).copy_(host);
  return staged.to(device, type, /*non_blocking=*/true);
}

std::vector<double> Runtime::to_host(const at::Tensor& tensor) {
  const at::Tensor host = tensor.to(at::kCPU).to(at::kDouble).contiguous();
  return {host.data_ptr<double>(), host.data_ptr<double>() + host.numel()};
}

}  // namespace starling
