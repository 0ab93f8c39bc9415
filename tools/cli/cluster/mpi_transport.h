#pragma once

#include <memory>

#include "sim/dataflow/distributed/transport.h"

namespace starling {

/// See Team::open_post. While it lives, its own thread makes all the calls to MPI. Once it has
/// closed in good order, it sets `has_closed`.
std::unique_ptr<Transport> make_mpi_transport(int rank, int ranks, std::atomic<bool>& interrupt,
                                              double seconds_until_lost, bool& has_closed);

}  // namespace starling
