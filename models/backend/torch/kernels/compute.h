#pragma once

#include "models/spec/problem.h"

namespace starling {

/// The data plane on LibTorch.
Compute torch_compute();

/// The models that only LibTorch can read.
void add_torch_models(ModelRegistry& registry);

}  // namespace starling
