#pragma once

#include "sim/dataflow/distributed/dispatcher.h"
#include "sim/dataflow/distributed/transport.h"
#include "sim/dataflow/executor.h"
#include "sim/dataflow/executors/windows.h"

namespace starling {

/// Has the ops computed by the transport's ranks, each of which must be in work_for_leader(). A
/// value stays on the rank that made it, and comes to the leader only to be read or saved.
/// `backend` only packs and unpacks those. It throws Abandoned once a rank is lost.
std::unique_ptr<Executor> make_split_executor(Transport& transport, Backend& backend,
                                              RunControl& control, SplitSettings settings,
                                              Moves& moves);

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
