#pragma once

#include "models/data/dataset.h"
#include "models/spec/layout.h"

namespace starling {

/// Runs an exported model on a few examples, to fill in its FLOPs and activations and to learn
/// whether it mixes examples. A model that fails, or whose outputs do not suit the task, is a
/// std::invalid_argument.
void try_out(Layout& layout, const Dataset& data);

}  // namespace starling
