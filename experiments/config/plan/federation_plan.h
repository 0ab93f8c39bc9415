#pragma once

#include "experiments/config/plan/cohorts.h"

namespace starling {

/// Makes one federation of all the devices that have a federated strategy, and adds its servers. It
/// refuses cohorts that want different servers.
void plan_federation(Plan& plan, const std::vector<Cohort>& cohorts);

}  // namespace starling
