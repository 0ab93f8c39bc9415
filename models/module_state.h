#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace starling {

/// A tensor as a safetensors file holds it.
struct SavedTensor {
  std::string type;  ///< Such as F32 or I64.
  std::vector<std::int64_t> shape;
  std::string bytes;
};

/// What the state_dict of a user's module has besides floating-point blocks under their own names.
struct ModuleState {
  /// Frozen weights and integer buffers. One that is also a block is saved with the block's
  /// numbers, in the type that it has here.
  std::map<std::string, SavedTensor> kept;
  /// The further names of tied tensors, each with the tensor's first name.
  std::map<std::string, std::string> aliases;
};

/// Those of `state.kept` that a safetensors file has, with its values.
std::map<std::string, SavedTensor> kept_in_safetensors(std::string_view bytes,
                                                       const ModuleState& state,
                                                       const std::string& source);

}  // namespace starling
