#pragma once

#include "sim/graph/executor.h"
#include "sim/split/dispatcher.h"

namespace starling {

/// Has the ops computed by the post's ranks, each of which must be in work_for_leader(). A value
/// stays on the rank that made it, and comes to the leader only to be read or saved. `backend` only
/// packs and unpacks those. It throws Abandoned once a rank is lost.
std::unique_ptr<Executor> make_split_executor(Post& post, Backend& backend, RunControl& control,
                                              SplitSettings settings, Moves& moves);

}  // namespace starling
