#pragma once

#include "sim/graph/windows.h"
#include "sim/split/post.h"

namespace starling {

/// What one rank computes with.
struct Workshop {
  Backend* backend = nullptr;
  int threads = 1;  ///< A back end that batches gets one.
  /// What ops that run ahead of their turn may hold. Values that arrive early may take half as much
  /// again.
  std::int64_t look_ahead_bytes = 0;
  BatchTimer timer;
};

/// Does the leader's orders until it ends the run. Throws Abandoned if the leader is lost.
void work_for_leader(Post& post, int rank, const Workshop& workshop);

}  // namespace starling
