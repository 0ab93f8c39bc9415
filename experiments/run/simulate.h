#pragma once

#include "experiments/config/plan.h"
#include "experiments/run/records.h"
#include "sim/graph/executor.h"

namespace starling {

/// Runs a plan to its end; without an executor, dry. A failure of the run is in the result, and
/// only an interruption is thrown.
RunResult simulate(const Plan& plan, Executor* executor, Watch& watch, Recorder& recorder);

}  // namespace starling
