#include "models/backend/torch/runtime/per_model.h"

#include <ATen/ATen.h>
#include <algorithm>

namespace starling {

void PerModel::upload_if_needed(const Runtime& runtime, const std::vector<double>& numbers) {
  if (std::ranges::count(numbers, first_) == std::ssize(numbers) && fits_float32(first_)) return;
  column_ = runtime.upload(numbers, runtime.arithmetic()).unsqueeze(1);
}

at::Tensor PerModel::times(const at::Tensor& rows) const {
  return column_.defined() ? rows.mul(column_) : rows.mul(first_);
}

const at::Tensor& PerModel::multiply(const at::Tensor& rows) const {
  return column_.defined() ? rows.mul_(column_) : rows.mul_(first_);
}

const at::Tensor& PerModel::divide(const at::Tensor& rows) const {
  return column_.defined() ? rows.div_(column_) : rows.div_(first_);
}

const at::Tensor& PerModel::add_times(const at::Tensor& rows, const at::Tensor& other) const {
  return column_.defined() ? rows.addcmul_(other, column_) : rows.add_(other, first_);
}

const at::Tensor& PerModel::add_times_ratio(const at::Tensor& rows, const at::Tensor& above,
                                            const at::Tensor& below) const {
  return column_.defined() ? rows.addcmul_(above / below, column_)
                           : rows.addcdiv_(above, below, first_);
}

}  // namespace starling
