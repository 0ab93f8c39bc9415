#pragma once

#include "experiments/config/plan/cohorts.h"
#include "experiments/config/plan/plan.h"
#include "sim/engine/event_queue.h"

namespace starling {

/// Refuses a plan that cannot run, or whose numbers would mislead, and warns of what is doubtful.
void check_plan(const Plan& plan, const std::vector<Cohort>& cohorts,
                const ContactSchedule& schedule);

/// Refuses a strategy's parameters that do not suit its devices. The servers are planned from
/// those, so this comes before the other checks.
void check_parameters(const Plan& plan, const Cohort& cohort);

// These are parts of check_plan().
void check_strategy(const Plan& plan, const Cohort& cohort);
void check_evaluation(const Plan& plan);
void check_privacy(const Plan& plan, const std::vector<Cohort>& cohorts);

/// Refuses a run that asks for more evaluations, rows or steps than could ever be made.
void limit_run_length(const Plan& plan);

/// How long rounds take is known only as they are played. So this fails a run as soon as its next
/// event lies past the last evaluation that the limit allows.
void limit_evaluations(const Plan& plan, EventQueue& events);

/// Holds the keys of a cohort's `train` against its strategy, its models and the task.
void check_training(const Plan& plan, const Cohort& cohort);

}  // namespace starling
