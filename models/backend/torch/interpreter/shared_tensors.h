#pragma once

#include <ATen/core/Tensor.h>
#include <map>
#include <memory>
#include "models/spec/module_state.h"

namespace starling {

using SharedTensors = std::map<std::string, at::Tensor>;

/// A model's frozen tensors and constants, on a device and with floating ones in one type. All who
/// ask for the same get one copy between them, which on the CPU is the state's own if the types
/// agree. The state must outlive them.
std::shared_ptr<const SharedTensors> shared_tensors(const ModuleState& state,
                                                    const at::TensorOptions& options);

}  // namespace starling
