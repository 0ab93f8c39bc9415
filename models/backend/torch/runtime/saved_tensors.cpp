#include "models/backend/torch/runtime/saved_tensors.h"

#include <ATen/ATen.h>
#include <cstring>

#include "models/backend/torch/kernels/kernels.h"

namespace starling {
namespace {

const std::map<std::string, at::ScalarType>& saved_types() {
  static const std::map<std::string, at::ScalarType> types{
      {"F64", at::kDouble}, {"F32", at::kFloat}, {"F16", at::kHalf},        {"BF16", at::kBFloat16},
      {"I64", at::kLong},   {"I32", at::kInt},   {"I16", at::kShort},       {"I8", at::kChar},
      {"U8", at::kByte},    {"BOOL", at::kBool}, {"C64", at::kComplexFloat}};
  return types;
}

enum ValueTag : char { kTensorTag = 'T', kExamplesTag = 'E', kScoresTag = 'S', kNumbersTag = 'N' };

template <class T>
std::string tagged(ValueTag tag, const std::vector<T>& items) {
  return char{tag} +
         std::string(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
}

template <class T>
std::vector<T> untagged(std::string_view bytes) {
  std::vector<T> items((bytes.size() - 1) / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(T), 1);
  return items;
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

std::string value_to_bytes(const std::any& value) {
  if (const auto* examples = std::any_cast<SharedExamples>(&value))
    return tagged(kExamplesTag, (*examples)->ids);
  if (const auto* scores = std::any_cast<std::vector<Scores>>(&value))
    return tagged(kScoresTag, *scores);
  if (const auto* numbers = std::any_cast<std::vector<double>>(&value))
    return tagged(kNumbersTag, *numbers);
  const at::Tensor host = std::any_cast<const at::Tensor&>(value).to(at::kCPU).contiguous();
  return std::string{kTensorTag, static_cast<char>(host.scalar_type())}.append(
      static_cast<const char*>(host.const_data_ptr()), host.nbytes());
}

std::any value_from_bytes(std::string_view bytes) {
  switch (bytes.at(0)) {
    case kExamplesTag:
      return share_examples(untagged<ExampleId>(bytes));
    case kScoresTag:
      return untagged<Scores>(bytes);
    case kNumbersTag:
      return untagged<double>(bytes);
    default:
      break;
  }
  const auto type = static_cast<at::ScalarType>(bytes.at(1));
  at::Tensor tensor =
      at::empty({static_cast<std::int64_t>((bytes.size() - 2) / c10::elementSize(type))},
                at::TensorOptions(type));
  bytes.copy(static_cast<char*>(tensor.data_ptr()), tensor.nbytes(), 2);
  return tensor;
}

}  // namespace starling
