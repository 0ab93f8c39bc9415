#pragma once

#include <ATen/core/Tensor.h>
#include <span>
#include <string>
#include <vector>
#include "models/backend/common/pass_size.h"
#include "models/spec/problem.h"

namespace starling {

/// The one place that says where tensors live and what type they have.
class Runtime {
 public:
  explicit Runtime(const ComputeSettings& settings);

  const at::TensorOptions& options() const { return options_; }
  at::Device device() const { return options_.device(); }
  /// For sums and optimizers: at least float32.
  at::ScalarType arithmetic() const {
    return options_.dtype() == at::kDouble ? at::kDouble : at::kFloat;
  }
  /// Of stored labels and indices.
  at::ScalarType integer() const { return integer_; }
  /// The setting that keeps training and evaluation from the tuned CPU kernels, if one does.
  const std::optional<Work::Obstacle>& obstacle() const { return obstacle_; }
  /// Of the weights in a pass. Most CPUs have no 16-bit arithmetic, so the tuned kernels work on a
  /// float32 copy, which they round after each step.
  at::ScalarType training_type() const {
    return obstacle_ ? options_.dtype().toScalarType() : arithmetic();
  }
  /// Whether those kernels may work on the memory of values as they are stored.
  bool is_tuned() const { return !obstacle_ && options_.dtype() == arithmetic(); }
  /// See PassOptions::is_tuned.
  bool tunes_interpreted(const at::Tensor& weights) const {
    return !obstacle_ && weights.scalar_type() == arithmetic();
  }
  bool is_tuned_in_bfloat16() const { return !obstacle_ && options_.dtype() == at::kBFloat16; }
  /// A value in training_type(), and the other way. Each gives the tensor itself if it has that
  /// type.
  at::Tensor for_training(const at::Tensor& stored) const;
  at::Tensor for_storing(const at::Tensor& trained) const;
  bool is_batched() const { return batched_; }
  /// See ComputeSettings.
  bool runs_in_windows() const { return runs_in_windows_; }
  const PassSizes& pass_sizes() const { return pass_sizes_; }
  /// See ComputeSettings::gives_up.
  void throw_if_given_up() const {
    if (gives_up_ != nullptr && *gives_up_) throw Interrupted();
  }

  /// Host memory as a tensor on the device. On the CPU nothing is copied, so it must stay.
  template <class T>
  at::Tensor view(std::span<const T> values) const {
    return on_host(values).to(device());
  }
  /// A copy on the device, made without waiting for the device.
  template <class T>
  at::Tensor upload(const std::vector<T>& values, at::ScalarType type) const {
    return upload_to(device(), values, type);
  }
  template <class T>
  static at::Tensor upload_to(at::Device device, const std::vector<T>& values,
                              at::ScalarType type) {
    return send(on_host<T>(values), device, type);
  }
  at::Tensor from_host(const std::vector<double>& values) const {
    return upload(values, options_.dtype().toScalarType());
  }
  static std::vector<double> to_host(const at::Tensor& tensor);

 private:
  template <class T>
  static at::Tensor on_host(std::span<const T> values) {
    return borrow(values.data(), std::ssize(values), c10::CppTypeToScalarType<T>::value);
  }
  static at::Tensor borrow(const void* values, std::int64_t count, at::ScalarType type);
  static at::Tensor send(const at::Tensor& host, at::Device device, at::ScalarType type);

  at::TensorOptions options_;
  at::ScalarType integer_;
  bool batched_;
  bool runs_in_windows_;
  PassSizes pass_sizes_;
  std::optional<Work::Obstacle> obstacle_;
  const std::atomic<bool>* gives_up_;
};

inline std::uint16_t* bits_of(const at::Tensor& bfloat16) {
  return static_cast<std::uint16_t*>(bfloat16.data_ptr());
}

/// Calls `body` with a pointer to a CPU tensor's floats or doubles.
template <class Body>
auto with_numbers(const at::Tensor& tensor, const Body& body) {
  if (tensor.scalar_type() == at::kDouble) return body(tensor.data_ptr<double>());
  return body(tensor.data_ptr<float>());
}

}  // namespace starling
