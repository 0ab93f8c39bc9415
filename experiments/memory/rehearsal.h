#pragma once

#include "experiments/config/plan/plan.h"

namespace starling {

/// Finds what a run holds at its peak by playing it, or its first part, on the executor that it
/// will use, with values that have a size and no numbers. `control` can interrupt that.
MemoryUse rehearse_memory(const Plan& plan, const Compute& compute, RunControl& control);

}  // namespace starling
