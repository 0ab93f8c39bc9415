#pragma once

#include "sim/dataflow/distributed/dispatcher.h"
#include "sim/dataflow/executor.h"

namespace starling {

/// Has the ops computed by the transport's ranks, each of which must be in work_for_leader(). A
/// value stays on the rank that made it, and comes to the leader only to be read or saved.
/// `backend` only packs and unpacks those. It throws Abandoned once a rank is lost.
std::unique_ptr<Executor> make_split_executor(Transport& transport, Backend& backend,
                                              RunControl& control, SplitSettings settings,
                                              Moves& moves);

}  // namespace starling
