#pragma once

#include <algorithm>
#include <boost/align/aligned_allocator.hpp>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace starling {

/// They are aligned as LibTorch's own tensors are, so that a model can compute with them in place.
using TensorBytes =
    std::basic_string<char, std::char_traits<char>, boost::alignment::aligned_allocator<char, 64>>;

/// A tensor as a safetensors file holds it.
struct SavedTensor {
  std::string type;  ///< Such as F32 or I64.
  std::vector<std::int64_t> shape;
  TensorBytes bytes;
};

/// Zero for a type that Starling does not read.
std::int64_t bytes_a_number(const std::string& type);
bool is_floating_type(const std::string& type);

/// What a model has besides floating-point blocks under their own names. All devices share it.
struct ModuleState {
  /// Frozen weights, and buffers that are integers or never change. One that is also a block is
  /// saved with the block's numbers, in the type that it has here.
  std::map<std::string, SavedTensor> kept;
  /// The further names of tied tensors, each with the tensor's first name.
  std::map<std::string, std::string> aliases;
  /// What its graph reads and its state_dict lacks. These are not saved.
  std::map<std::string, SavedTensor> constants;

  std::int64_t numbers() const {
    std::int64_t total = 0;
    for (const auto& [name, tensor] : kept)
      total += std::ssize(tensor.bytes) / std::max<std::int64_t>(bytes_a_number(tensor.type), 1);
    return total;
  }
  std::int64_t bytes() const {
    std::int64_t total = 0;
    for (const auto* tensors : {&kept, &constants}) {
      for (const auto& [name, tensor] : *tensors) total += std::ssize(tensor.bytes);
    }
    return total;
  }
};

/// Those of `state.kept` that a safetensors file has, with its values.
std::map<std::string, SavedTensor> kept_in_safetensors(std::string_view bytes,
                                                       const ModuleState& state,
                                                       const std::string& source);

}  // namespace starling
