#pragma once

#include "experiments/config/plan.h"

namespace starling {

/// Checks what spans several sections of a config, and fills in the plan's strategy names, clients
/// and end. Refuses what cannot run, and warns of what would have no effect.
void settle_consistency(Plan& plan);

}  // namespace starling
