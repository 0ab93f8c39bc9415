#include "experiments/memory/estimates.h"

#include <algorithm>
#include <bit>

#include "experiments/memory/budget.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {

std::int64_t batch_memory_within(const Plan& plan, double free) {
  constexpr double kLeast = 1 << 20;
  const double quarter = (free - static_cast<double>(plan.problem.data->bytes())) / 4;
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max(quarter, kLeast))));
}

void check_pinned_memory(const Plan& plan) {
  if (plan.compute.memory != ComputeSettings::Memory::kPinned) return;
  const MemoryBudget host = budget_memory(plan, 1, false);
  if (host.needed + host.lost_by_pinning <= host.limit) return;
  throw InputError(plan.resolved.find("runtime")->find("memory")->where,
                   text("pinned blocks are rounded up to powers of two, so the run needs about {} "
                        "of memory, and the limit is {}; with runtime.memory: host it needs {}",
                        bytes_text(host.needed + host.lost_by_pinning), bytes_text(host.limit),
                        bytes_text(host.needed)));
}

ComputeSettings::Memory place_for_idle_values(std::span<const Plan* const> plans, double free) {
  using enum ComputeSettings::Memory;
  const Plan& first = *plans.front();
  const MemoryBudget common = budget_memory(first, 1, false);
  // Beside the data, the GPU holds one window of values and one batch's temporaries.
  auto on_gpu = static_cast<double>(first.problem.data->bytes() + (2 * first.compute.batch_memory));
  double if_pinned = common.shared;
  for (const Plan* plan : plans) {
    const MemoryBudget own = budget_memory(*plan, 1, false);
    on_gpu += own.resident;
    if_pinned += own.needed - own.shared + own.lost_by_pinning;
  }
  if (on_gpu < free) return kDevice;
  const bool can_pin = if_pinned <= common.limit;
  log_info(text("{} has {} free, so idle models wait in {}host memory", first.compute.device,
                bytes_text(free), can_pin ? "pinned " : ""));
  return can_pin ? kPinned : kHost;
}

}  // namespace starling
