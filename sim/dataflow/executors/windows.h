#pragma once

#include <functional>
#include <memory>
#include <span>

#include "sim/dataflow/op.h"

namespace starling {

/// A stretch of one run's ops, whose inputs come from these or from ops that have run.
struct BatchWindow {
  Batching* backend = nullptr;
  std::span<std::unique_ptr<Op>> ops;
};

/// Hears how long the host spent on a batch of ops. A GPU may still be working on it.
using BatchTimer = std::function<void(OpCode code, std::size_t ops, double seconds)>;

/// Runs all the windows' ops in shared batches, and destroys them. Each back end is waited for
/// once. Whatever goes wrong becomes the failure of the values that it touches, so nothing is
/// thrown.
void run_windows(std::span<const BatchWindow> windows, const BatchTimer& timer);

}  // namespace starling
