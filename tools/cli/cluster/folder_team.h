#pragma once

#include "experiments/cluster/team.h"
#include "tools/cli/cluster/launch.h"

namespace starling {

/// Tasks that have no MPI, and share out a sweep through a folder beside its results. The first to
/// arrive leads. None waits for a task that has not arrived or has died, so tasks with different
/// output folders each do their whole sweep.
std::shared_ptr<Team> make_folder_team(const Launch& launch);

}  // namespace starling
