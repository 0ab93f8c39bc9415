#pragma once

#include "sim/dataflow/distributed/transport.h"
#include "sim/dataflow/executors/windows.h"

namespace starling {

/// What one rank computes with.
struct WorkerContext {
  Backend* backend = nullptr;
  int threads = 1;  ///< A back end that batches gets one.
  /// What ops that run ahead of their turn may hold. Values that arrive early may take half as much
  /// again.
  std::int64_t look_ahead_bytes = 0;
  BatchTimer timer;
};

/// Does the leader's orders until it ends the run. Throws Abandoned if the leader is lost.
void work_for_leader(Transport& transport, int rank, const WorkerContext& context);

}  // namespace starling
