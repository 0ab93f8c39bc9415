#pragma once

#include "sim/dataflow/executor.h"
#include "sim/dataflow/executors/lockstep.h"

namespace starling {

/// Runs ops of one kind together. Submitted ops wait until they fill a window, or until one of them
/// is needed. A window is full when it reads and writes `window_bytes` of values, or holds a long
/// chain of training. So the batches follow from the order of submits and waits, and never from
/// timing.
std::unique_ptr<Executor> make_batching_executor(Batching& backend, RunControl& control,
                                                 Lockstep::Seat& seat, std::int64_t window_bytes);

}  // namespace starling
