#pragma once

#include <ATen/core/Tensor.h>
#include <optional>
#include "models/spec/module_state.h"

namespace starling {

/// Nothing if safetensors has no such type.
std::optional<SavedTensor> to_saved(const at::Tensor& tensor);
/// It shares the bytes, which must outlive it and which it must not change.
at::Tensor view_of(const SavedTensor& saved);

}  // namespace starling
