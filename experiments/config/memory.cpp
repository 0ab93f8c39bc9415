#include "experiments/config/memory.h"

#include <algorithm>
#include <bit>

#include "experiments/machine.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

constexpr double kMiB = 1 << 20;
constexpr double kProgram = 160 * kMiB;
constexpr double kMostLookAhead = 128 * kMiB;
constexpr double kIdleDevice = 128;
constexpr double kActiveDevice = 2048;
/// The copies of a model that one op works with: its inputs, results and temporaries.
constexpr double kModelsInAnOp = 8;

double model_bytes(const Plan& plan, int size) {
  return static_cast<double>(plan.problem.architecture.at(size).count) *
         plan.compute.number_bits() / 8;
}

double lost_by_pinning(double bytes) {
  return bytes == 0 ? 0
                    : static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(bytes))) - bytes;
}

}  // namespace

MemoryBudget budget_memory(const Plan& plan, int threads, bool dry_run) {
  const double largest = model_bytes(plan, plan.problem.architecture.largest_size());
  double resident = 0;
  double lost = 0;
  const double shared = kProgram + static_cast<double>(plan.problem.data->bytes());
  double needed = shared;
  for (DeviceId id = 0; id < plan.devices->count(); ++id) {
    const Strategy& strategy = *plan.devices->strategy(id).maker;
    const std::optional<Compression>& uplink = plan.devices->choices(id).uplink;
    const int vectors = strategy.kept_vectors + (uplink && uplink->error_feedback ? 1 : 0) +
                        (strategy.is_evaluated ? 1 : 0);
    needed += strategy.is_evaluated ? kActiveDevice : kIdleDevice;
    if (vectors == 0 || dry_run) continue;
    const double model = strategy.grows ? largest : model_bytes(plan, plan.devices->size(id));
    // An optimizer's whole state is one block.
    const double state =
        strategy.is_evaluated ? plan.devices->train(id).rule.state_vectors() * model : 0;
    resident += (vectors * model) + state;
    lost += (vectors * lost_by_pinning(model)) + lost_by_pinning(state);
  }
  if (!dry_run) needed += resident + (threads * kModelsInAnOp * largest);

  const double limit = plan.memory_limit.value_or(machine_memory());
  if (needed > limit) {
    throw InputError(
        plan.resolved.find("devices")->where,
        text("the run needs about {} of memory, but {} {}; use fewer devices, a "
             "smaller model, or an optimizer with less state",
             bytes_text(needed), plan.memory_limit ? "runtime.memory_limit is" : "this machine has",
             bytes_text(limit)));
  }
  return {needed,
          resident,
          static_cast<std::int64_t>(
              std::min(std::max(kMostLookAhead, 2 * threads * largest), (limit - needed) / 2)),
          shared,
          limit,
          lost};
}

}  // namespace starling
