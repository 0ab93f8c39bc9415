#pragma once

#include "models/problem.h"

namespace starling {

/// The data plane on LibTorch.
Compute torch_compute();

}  // namespace starling
