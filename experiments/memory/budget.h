#pragma once

#include <cstdint>

#include "experiments/config/plan/plan.h"

namespace starling {

struct MemoryBudget {
  double needed = 0;            ///< An estimate for the whole process, look-ahead left out.
  double resident = 0;          ///< The devices' state, or one rank's part of it.
  std::int64_t look_ahead = 0;  ///< What threads may hold by working ahead.
  double shared = 0;            ///< The part of `needed` that all the runs of a process share.
  double limit = 0;
  double lost_by_pinning = 0;  ///< Pinned blocks are rounded up to powers of two.
  /// In a split run, a rank must hold its block of a round's clients until the sum comes by.
  std::int64_t look_ahead_of_a_rank = 0;
  double besides_models = 0;            ///< The part of `needed` that runtime.spill cannot save.
  std::int64_t kept_from_spilling = 0;  ///< With runtime.spill, what one back end keeps in memory.
  int threads = 1;         ///< Of those that were offered, as many as there is room for.
  double likely_peak = 0;  ///< It includes what a run takes to be faster.
};

/// It goes by the plan's rehearsal if there was one, and otherwise by its devices and strategies.
MemoryBudget estimate_memory(const Plan& plan, int threads, bool dry_run);
/// The same, but it throws an InputError if the run does not fit in runtime.memory_limit or in the
/// machine.
MemoryBudget budget_memory(const Plan& plan, int threads, bool dry_run);
/// Among how many processes of this machine the limit is divided.
int sharers_of_memory(const Plan& plan);

}  // namespace starling
