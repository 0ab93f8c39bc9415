#pragma once

#include <string_view>

#include "sim/dataflow/distributed/op_history.h"
#include "sim/dataflow/distributed/placement/ownership.h"

namespace starling {

struct Cluster {
  int ranks = 1;
  int cores = 1;  ///< Of each rank.
  double bits_per_second = 0;
};

/// How long a run would take on a cluster.
struct Forecast {
  Cluster cluster;
  double seconds = 0;
  /// What alone would take the longest: cores, dependencies, control plane or bandwidth.
  std::string_view bound;
};

/// Places the history's ops as a split run would, and plays them with the times that they took. A
/// rank sends one value at a time, and the control plane takes one of the first rank's cores while
/// it works. The last two arguments are a Placer's.
Forecast forecast(const OpHistory& history, const Cluster& cluster, const Roles& roles,
                  std::int64_t block_bytes);

}  // namespace starling
