#pragma once

#include "experiments/config/plan/plan.h"
#include "sim/engine/event_queue.h"

namespace starling {

/// Refuses a run that asks for more evaluations, rows or steps than could ever be made.
void limit_run_length(const Plan& plan);

/// How long rounds take is known only as they are played. So this fails a run as soon as its next
/// event lies past the last evaluation that the limit allows.
void limit_evaluations(const Plan& plan, EventQueue& events);

}  // namespace starling
