#pragma once

#include <functional>
#include "experiments/config/plan/plan.h"
#include "experiments/run/records.h"
#include "sim/dataflow/executor.h"

namespace starling {

/// What stop.time and stop.rounds say.
struct Stop {
  Time time = kNever;
  std::int64_t rounds = std::numeric_limits<std::int64_t>::max();
};

/// What lets a longer run go on from a shorter one. At its stop a run computes its scores, and its
/// state can then be saved. A longer run replays the same ops if it does so at that stop too.
struct Continuation {
  std::vector<Stop> earlier_stops;
  std::function<void()> save_state;
};

/// Runs a plan to its end; without an executor, dry. A failure of the run is in the result, and
/// only an interruption is thrown.
RunResult simulate(const Plan& plan, Executor* executor, RunControl& control, Recorder& recorder,
                   const Continuation& continuation, int threads);

/// Plays a plan for at most so many events, then asks for its scores, and records nothing. Returns
/// whether that was the whole run.
bool rehearse(Plan plan, Executor& executor, RunControl& control, std::int64_t most_events);

}  // namespace starling
