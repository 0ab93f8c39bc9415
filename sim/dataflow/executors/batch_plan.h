#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sim/dataflow/executor.h"
#include "sim/dataflow/executors/lockstep.h"
#include "sim/dataflow/op.h"

namespace starling {

/// All that grouping knows of an op. It never sees a model or a layer.
struct PlannedOp {
  OpCode code{};
  std::size_t inputs = 0;
  Batching::Kind kind;
  std::vector<std::size_t> parents;  ///< The earlier ops of the same list that make its inputs.
};

/// The places of the ops that run as one.
using PlannedBatch = std::vector<std::size_t>;

/// Groups ops into batches, and gives those in an order in which they can run. Ops of a later
/// priority wait while any of an earlier one is ready, so that as many as possible become ready
/// together. For the same reason, only the kind that heads the longest chain of training trains at
/// a time. Ready ops of one kind are sorted by length, and at most half of a batch is padding.
std::vector<PlannedBatch> plan_batches(std::span<const PlannedOp> ops);

/// Reorders ops if they then hold far less memory at once. Each still follows those that it reads.
///
/// Clients that finish at one instant all train before the server adds the first of them. In the
/// new order each is added, and so freed, before the next one trains.
void order_frugally(std::vector<std::unique_ptr<Op>>& ops);

/// Runs ops of one kind together. Submitted ops wait until they fill a window, or until one of them
/// is needed. A window is full when it reads and writes `window_bytes` of values, or holds a long
/// chain of training. So the batches follow from the order of submits and waits, and never from
/// timing.
std::unique_ptr<Executor> make_batching_executor(Batching& backend, RunControl& control,
                                                 Lockstep::Seat& seat, std::int64_t window_bytes);

}  // namespace starling
