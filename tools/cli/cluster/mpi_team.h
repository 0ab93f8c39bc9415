#pragma once

#include <memory>
#include <string>
#include "experiments/cluster/team.h"

namespace starling {

/// All the ranks, if mpirun or srun started this process; otherwise a team of one.
std::shared_ptr<Team> join_team();

std::string mpi_description();

}  // namespace starling
