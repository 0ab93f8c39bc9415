#pragma once

#include "models/backend/torch/kernels/kernels.h"

namespace starling {

/// Tells each profiled run of its part in a step that has been taken.
void count_pass(const KernelContext& context, const Calls& calls,
                const MinibatchPerModel& minibatches, bool scales_loss);

}  // namespace starling
