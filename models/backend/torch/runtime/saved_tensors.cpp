#include "models/backend/torch/runtime/saved_tensors.h"

#include <ATen/ATen.h>

namespace starling {
namespace {

const std::map<std::string, at::ScalarType>& saved_types() {
  static const std::map<std::string, at::ScalarType> types{
      {"F64", at::kDouble}, {"F32", at::kFloat}, {"F16", at::kHalf},        {"BF16", at::kBFloat16},
      {"I64", at::kLong},   {"I32", at::kInt},   {"I16", at::kShort},       {"I8", at::kChar},
      {"U8", at::kByte},    {"BOOL", at::kBool}, {"C64", at::kComplexFloat}};
  return types;
}

}  // namespace

std::optional<SavedTensor> to_saved(const at::Tensor& tensor) {
  for (const auto& [name, type] : saved_types()) {
    if (type != tensor.scalar_type()) continue;
    const at::Tensor dense = tensor.to_dense().contiguous();
    return SavedTensor{name,
                       dense.sizes().vec(),
                       {static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()}};
  }
  return std::nullopt;
}

at::Tensor view_of(const SavedTensor& saved) {
  return at::from_blob(const_cast<char*>(saved.bytes.data()), saved.shape,
                       saved_types().at(saved.type));
}

}  // namespace starling
