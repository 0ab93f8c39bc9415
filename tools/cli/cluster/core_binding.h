#pragma once

#include "experiments/cluster/team.h"
#include "tools/cli/cluster/launch.h"

namespace starling {

/// Says which cores a launcher has bound this process to, and warns if that leaves cores idle, or
/// has several of its `threads` share one. It changes nothing, since the others may not be ours.
void report_binding(const Launch& launch, const Team& team, int threads);

}  // namespace starling
