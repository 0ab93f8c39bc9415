#pragma once

#include <cstdint>
#include <string>

#include "experiments/cluster/team.h"

namespace starling {

/// How this process was started, as its environment tells.
struct Launch {
  enum class Launcher : std::uint8_t { kNone, kMpirun, kSrun };

  static Launch of_this_process();

  Launcher launcher = Launcher::kNone;
  int size = 1;             ///< The processes that were started together.
  bool offers_mpi = false;  ///< The launcher can introduce them to each other.
  int local_size = 1;       ///< Those on this machine, if the launcher says.

  // These are known only under srun.
  int rank = 0;
  int local_rank = 0;
  std::string step;  ///< No other start has the same.
};

/// Says which cores a launcher has bound this process to, and warns if that leaves cores idle, or
/// has several of its `threads` share one. It changes nothing, since the others may not be ours.
void report_binding(const Launch& launch, const Team& team, int threads);

/// Tasks that have no MPI, and share out a sweep through a folder beside its results. The first to
/// arrive leads. None waits for a task that has not arrived or has died, so tasks with different
/// output folders each do their whole sweep.
std::shared_ptr<Team> make_folder_team(const Launch& launch);

}  // namespace starling
