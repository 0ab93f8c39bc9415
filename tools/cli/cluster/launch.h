#pragma once

#include <cstdint>
#include <string>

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

}  // namespace starling
