#pragma once

#include "experiments/config/cohorts.h"

namespace starling {

/// Refuses a strategy whose needs the run does not meet.
void check_strategy(const Plan& plan, const Cohort& cohort);

}  // namespace starling
