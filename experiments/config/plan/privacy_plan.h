#pragma once

#include "experiments/config/plan/plan.h"

namespace starling {

/// Reads the config's `privacy`, if it has any.
void read_privacy(Settings& top, Plan& plan);

/// Fills in what its accounting needs to know of the world, which must be settled.
void settle_privacy(Plan& plan);

}  // namespace starling
