#pragma once

#include "experiments/config/plan/plan.h"

namespace starling {

/// Reads `evaluate` and `stop`, and resolves them in `top`.
void read_schedule(Settings& top, Plan& plan);

// These need the plan's data, model and devices.

void read_metrics(const Settings& top, Plan& plan);
void read_label_groups(const Settings& top, Plan& plan);

/// Says with which model each device is scored. Every device counts that is not faulty and learns,
/// whatever its strategy.
void choose_evaluated(Plan& plan, const ContactSchedule& schedule);

/// Whether the distance between the evaluated models has a meaning.
bool has_comparable_models(const Plan& plan);

/// Has a run with a target evaluate often enough to tell when it is reached, unless the config says
/// how often. It needs the run's end.
void settle_evaluation_times(Plan& plan);

}  // namespace starling
