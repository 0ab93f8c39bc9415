#pragma once

#include "experiments/config/cohorts.h"

namespace starling {

/// Makes one federation of all the devices that have a federated strategy, and adds its servers. It
/// refuses cohorts that want different servers.
void plan_federation(Plan& plan, const std::vector<Cohort>& cohorts);

/// Refuses contacts that leave it open how clients reach their server.
void check_reach(const Plan& plan);

}  // namespace starling
