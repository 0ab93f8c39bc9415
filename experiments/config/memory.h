#pragma once

#include <cstdint>

#include "experiments/config/plan.h"

namespace starling {

struct MemoryBudget {
  double needed = 0;            ///< An estimate for the whole process, look-ahead left out.
  double resident = 0;          ///< The part of that which is the devices' state.
  std::int64_t look_ahead = 0;  ///< What threads may hold by working ahead.
  double shared = 0;            ///< The part of `needed` that all the runs of a process share.
  double limit = 0;
  double lost_by_pinning = 0;  ///< Pinned blocks are rounded up to powers of two.
};

/// Throws an InputError if the run does not fit in runtime.memory_limit or in the machine.
MemoryBudget budget_memory(const Plan& plan, int threads, bool dry_run);

}  // namespace starling
