#pragma once

#include "experiments/config/plan.h"

namespace starling {

/// Reads the config's `privacy`, if it has any.
void read_privacy(Settings& top, Plan& plan);

/// Refuses all under which its privacy or its secure aggregation would not hold. The rest of the
/// plan must be settled.
void check_privacy(Plan& plan);

}  // namespace starling
