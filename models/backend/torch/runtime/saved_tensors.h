#pragma once

#include <ATen/core/Tensor.h>
#include <any>
#include <optional>
#include <string>
#include <string_view>

#include "models/spec/module_state.h"

namespace starling {

/// Nothing if safetensors has no such type.
std::optional<SavedTensor> to_saved(const at::Tensor& tensor);
/// It shares the bytes, which must outlive it and which it must not change.
at::Tensor view_of(const SavedTensor& saved);

// The values of ops as checkpoints hold them: a byte for the type, then the numbers as they are in
// memory. Tensors come back on the CPU.

std::string value_to_bytes(const std::any& value);
std::any value_from_bytes(std::string_view bytes);

}  // namespace starling
