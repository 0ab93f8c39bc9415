#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <string>
#include <vector>

#include "models/problem.h"

namespace starling {

/// The one place that says where tensors live and what type they have.
class Runtime {
 public:
  explicit Runtime(const ComputeSettings& settings);

  const at::TensorOptions& options() const { return options_; }
  /// Whether the hand-written CPU kernels may work on tensors' memory.
  bool is_tuned() const { return tuned_; }
  bool packs_messages() const { return packs_messages_; }

  /// Host memory as a tensor on the device. On the CPU nothing is copied, so it must stay.
  template <class T>
  at::Tensor view(std::span<const T> values) const {
    return borrow(values.data(), std::ssize(values), c10::CppTypeToScalarType<T>::value);
  }
  /// A copy on the device, in the runtime's type.
  at::Tensor from_host(std::span<const double> values) const;
  static std::vector<double> to_host(const at::Tensor& tensor);

  /// Infinite or NaN if any number is.
  double largest_magnitude(const at::Tensor& tensor) const;

 private:
  at::Tensor borrow(const void* values, std::int64_t count, at::ScalarType type) const;

  at::TensorOptions options_;
  bool tuned_;
  bool packs_messages_;
};

/// See Compute::resolve_device.
std::string resolve_device(const std::string& wanted);

/// Calls `body` with a pointer to a CPU tensor's floats or doubles.
template <class Body>
auto with_numbers(const at::Tensor& tensor, const Body& body) {
  if (tensor.scalar_type() == at::kDouble) return body(tensor.data_ptr<double>());
  return body(tensor.data_ptr<float>());
}

}  // namespace starling
