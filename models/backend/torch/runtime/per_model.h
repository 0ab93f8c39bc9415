#pragma once

#include "models/backend/torch/runtime/runtime.h"

namespace starling {

/// A number for each row of a matrix [models, count], such as each model's learning rate. If they
/// are all equal, it is used as a plain scalar, which costs no copy to the device.
class PerModel {
 public:
  /// Calls `number_of(model)` for each.
  template <class NumberOf>
  PerModel(const Runtime& runtime, std::int64_t models, const NumberOf& number_of)
      : first_(number_of(0)) {
    if (models == 1 && fits_float32(first_)) return;
    std::vector<double> numbers;
    for (std::int64_t model = 0; model < models; ++model) numbers.push_back(number_of(model));
    upload_if_needed(runtime, numbers);
  }

  bool is_zero() const { return !column_.defined() && first_ == 0; }

  at::Tensor times(const at::Tensor& rows) const;

  // Each changes `rows` in place, and returns it.
  const at::Tensor& multiply(const at::Tensor& rows) const;
  const at::Tensor& divide(const at::Tensor& rows) const;
  /// rows += number × other
  const at::Tensor& add_times(const at::Tensor& rows, const at::Tensor& other) const;
  /// rows += number × above / below
  const at::Tensor& add_times_ratio(const at::Tensor& rows, const at::Tensor& above,
                                    const at::Tensor& below) const;

 private:
  /// LibTorch throws for a scalar that float32 cannot hold, which would fail a whole batch. In a
  /// column it becomes infinite, and only its own model diverges.
  static bool fits_float32(double number) {
    return std::abs(number) <= std::numeric_limits<float>::max();
  }
  void upload_if_needed(const Runtime& runtime, const std::vector<double>& numbers);

  double first_;
  at::Tensor column_;
};

}  // namespace starling
