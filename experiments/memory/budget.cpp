#include "experiments/memory/budget.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <set>
#include "devices/federation/round_parameters.h"
#include "experiments/cluster/machine.h"
#include "models/spec/module_state.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr double kMiB = 1 << 20;
constexpr double kProgram = 160 * kMiB;
/// The further code that is read in where LibTorch's own kernels do the work.
constexpr double kLibraryKernels = 16 * kMiB;
/// The pool of tensor buffers frees idle ones down to this before it takes a large new one.
constexpr double kMostIdleBuffers = 32 * kMiB;
constexpr double kMostLookAhead = 128 * kMiB;
constexpr double kIdleDevice = 128;
constexpr double kActiveDevice = 2048;
/// The copies of a model that one op works with: its inputs, results and temporaries.
constexpr double kModelsInAnOp = 8;
/// A round's sum moves once for about so many clients, at least.
constexpr double kModelsInABlock = 20;

double model_bytes(const Plan& plan, int size) {
  return static_cast<double>(plan.problem.architecture.at(size).count) *
         plan.compute.number_bits() / 8;
}

double lost_by_pinning(double bytes) {
  return bytes == 0 ? 0
                    : static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(bytes))) - bytes;
}

/// The inputs, a stack of them, and then either their differences, or a sorted stack with its int64
/// places. A mean is folded as it goes.
double copies_to_aggregate(const Plan& plan, const AggregationRule& rule) {
  if (rule.kind == AggregationRule::Kind::kMean) return 0;
  const double stack = std::max(1.0, 32.0 / plan.compute.number_bits());
  return 1 + (2 * stack) +
         (rule.kind == AggregationRule::Kind::kKrum ? 0 : 64.0 / plan.compute.number_bits());
}

PassingModels passing_models_of(const Plan& plan, DeviceId id, std::int64_t devices) {
  return PassingModels::of(plan.world.devices->strategy(id), static_cast<int>(devices));
}

/// Those on their way to and from a server, and those that it gathers.
double bytes_passing(const Plan& plan, const ServerPlan& server) {
  const DeviceTable& devices = *plan.world.devices;
  const PassingModels models = passing_models_of(plan, server.like, std::ssize(server.clients));
  const SharedChoices& choices = devices.choices(server.like);
  double model = 0;
  for (const DeviceId id : server.clients)
    model += model_bytes(plan, devices.size(plan.world.is_server(id) ? server.like : id));
  model /= static_cast<double>(server.clients.size());
  double each = plan.world.federation.updates_in_a_round > 0 ? 1 : 0;
  if (plan.world.has_timed_links()) each = models.vectors_in_a_message;
  return model * std::max(each * static_cast<double>(models.requests),
                          copies_to_aggregate(plan, choices.aggregator) *
                              static_cast<double>(models.gathered));
}

/// What devices hold until they have enough to average, and the largest such average.
double bytes_passing_between_peers(const Plan& plan) {
  double held = 0;
  double aggregating = 0;
  for (DeviceId id = 0; id < plan.world.devices->count(); ++id) {
    const Strategy& strategy = *plan.world.devices->strategy(id).maker;
    if (strategy.make_server) continue;
    const SharedChoices& choices = plan.world.devices->choices(id);
    const double model = model_bytes(plan, plan.world.devices->size(id));
    const auto gathered =
        static_cast<double>(passing_models_of(plan, id, plan.world.devices->count()).gathered);
    const double copies = copies_to_aggregate(plan, choices.aggregator);
    // At any time the devices are about half way to their next average.
    held += model * (copies > 0 ? gathered : std::min(gathered, kModelsInAnOp)) / 2;
    // Within a round, each has what it encodes and what that decodes to.
    if (strategy.pace() == Pace::kRounds && choices.uplink) held += 2 * model;
    aggregating = std::max(aggregating, model * copies * gathered);
  }
  return held + aggregating;
}

double all_bytes_passing(const Plan& plan) {
  double passing = bytes_passing_between_peers(plan);
  for (const ServerPlan& server : plan.world.federation.servers)
    passing += bytes_passing(plan, server);
  return passing;
}

double clients_at_once(const Plan& plan) {
  std::int64_t clients = 0;
  for (const ServerPlan& server : plan.world.federation.servers)
    clients += passing_models_of(plan, server.like, std::ssize(server.clients)).requests;
  return static_cast<double>(clients);
}

struct DevicesMemory {
  double control = 0;  ///< In the control plane.
  double models = 0;   ///< With all else that they keep in values.
  double lost_by_pinning = 0;
};

DevicesMemory memory_of_devices(const Plan& plan, bool dry_run) {
  const double largest = model_bytes(plan, plan.problem.architecture.longest_size());
  DevicesMemory memory;
  for (DeviceId id = 0; id < plan.world.devices->count(); ++id) {
    const Strategy& strategy = *plan.world.devices->strategy(id).maker;
    const std::optional<Compression>& uplink = plan.world.devices->choices(id).uplink;
    const int vectors = strategy.kept_vectors + (uplink && uplink->error_feedback ? 1 : 0) +
                        (strategy.is_evaluated ? 1 : 0);
    memory.control += strategy.is_evaluated ? kActiveDevice : kIdleDevice;
    if (vectors == 0 || dry_run) continue;
    const double model = strategy.has(&DelegatingStrategy::grows)
                             ? largest
                             : model_bytes(plan, plan.world.devices->size(id));
    // An optimizer's whole state is one block.
    const double state =
        strategy.is_evaluated ? plan.world.devices->train(id).rule.state_vectors() * model : 0;
    memory.models += (vectors * model) + state;
    memory.lost_by_pinning += (vectors * lost_by_pinning(model)) + lost_by_pinning(state);
  }
  return memory;
}

int split_processes(const RuntimeWishes& runtime) {
  return std::max(runtime.split_ranks / runtime.gpus_here(), 1);
}

/// Of one process.
MemoryUse use_of(const Plan& plan, const DevicesMemory& devices, bool dry_run) {
  if (dry_run) return {.control = devices.control};
  if (std::optional<MemoryUse> use = plan.runtime.rehearsed) {
    // Devices that the rehearsal did not come to will act later.
    if (!use->is_of_whole_run) {
      use->control = std::max(use->control, devices.control);
      use->idle = std::max(use->idle, devices.models);
    }
    return *use;
  }
  const double an_op = kModelsInAnOp * model_bytes(plan, plan.problem.architecture.longest_size());
  const int processes = split_processes(plan.runtime);
  return {.control = devices.control,
          .working = an_op + (all_bytes_passing(plan) / processes),
          .idle = devices.models / processes,
          .of_a_thread = an_op};
}

std::string ways_to_need_less(const Plan& plan, const MemoryBudget& budget) {
  if (budget.limit < kProgram)
    return text("give a larger limit, since the program alone takes {}", bytes_text(kProgram));
  std::string ways = "use fewer devices, a smaller model, or an optimizer with less state";
  if (plan.compute.batched && plan.runtime.rehearsed)
    ways += ", or smaller batches with runtime.batch_memory";
  if (budget.besides_models < budget.limit)
    ways += ", or let idle models wait on disk with runtime.spill";
  return ways;
}

}  // namespace

int sharers_of_memory(const Plan& plan) {
  // The ranks of a sweep are not all at their peak together, but those of one run are.
  return split_processes(plan.runtime) > 1 || plan.runtime.spill ? plan.runtime.processes_here : 1;
}

MemoryBudget estimate_memory(const Plan& plan, int threads, bool dry_run) {
  const RuntimeWishes& runtime = plan.runtime;
  const double largest = model_bytes(plan, plan.problem.architecture.longest_size());
  std::set<const ModuleState*> counted{nullptr};
  double frozen = 0;
  for (int size = 1; size <= plan.problem.architecture.last_size(); ++size) {
    const ModuleState* state = plan.problem.architecture.at(size).module_state.get();
    if (counted.insert(state).second) frozen += static_cast<double>(state->bytes());
  }
  const bool uses_library = plan.compute.batched || !plan.compute.tuned_kernels;
  const double shared = kProgram + (uses_library ? kLibraryKernels : 0) +
                        static_cast<double>(plan.problem.data->bytes()) + frozen;
  const DevicesMemory devices = memory_of_devices(plan, dry_run);
  const MemoryUse use = use_of(plan, devices, dry_run);
  const double limit = runtime.memory_limit.value_or(machine_memory()) / sharers_of_memory(plan);

  const double on_one_thread = shared + use.control + use.working;
  const double for_threads = (limit - on_one_thread - (runtime.spill ? 0 : use.idle)) / 2;
  const double further_threads =
      plan.compute.runs_in_windows()
          ? 0
          : std::clamp(std::floor(for_threads / std::max(use.of_a_thread, 1.0)), 0.0,
                       threads - 1.0);
  const double besides_models = on_one_thread + (further_threads * use.of_a_thread);
  // The other half is for what is not counted, such as the allocator's slack.
  const double kept = std::max((limit - besides_models) / 2, 0.0);
  const double needed = besides_models + (runtime.spill ? std::min(use.idle, kept) : use.idle);
  const double spare = std::max((limit - needed) / 2, 0.0);
  const double look_ahead = std::max(kMostLookAhead, 2 * threads * largest);
  // Every rank has its own, and only a server's rounds need much.
  const double of_a_rank = plan.world.federation.servers.empty()
                               ? std::max(kMostLookAhead / 2, 2 * threads * largest)
                               : std::max(look_ahead, kModelsInABlock * largest);
  // Threads may or may not get ahead, and meet their largest ops at the peak, so the estimate lies
  // half way. Batches leave buffers of many sizes behind.
  const double computable = std::max(use.idle + (clients_at_once(plan) * largest), use.widest);
  double ahead = further_threads > 0 ? std::min(look_ahead, computable) : 0;
  if (use.is_of_whole_run) ahead = std::min(ahead, std::max(use.made - use.idle, 0.0));
  const double cached =
      plan.compute.batched ? std::min((use.working + use.idle) / 2, kMostIdleBuffers) : 0;
  return {needed,
          devices.models / runtime.split_ranks,
          static_cast<std::int64_t>(std::min(look_ahead, spare)),
          shared,
          limit,
          devices.lost_by_pinning / split_processes(runtime),
          static_cast<std::int64_t>(std::min(of_a_rank, spare / runtime.gpus_here())),
          besides_models,
          static_cast<std::int64_t>(kept / runtime.gpus_here()),
          1 + static_cast<int>(further_threads),
          needed - (further_threads * use.of_a_thread / 2) + std::min((ahead / 2) + cached, spare)};
}

MemoryBudget budget_memory(const Plan& plan, int threads, bool dry_run) {
  const MemoryBudget budget = estimate_memory(plan, threads, dry_run);
  if (budget.needed <= budget.limit) return budget;
  const int sharers = sharers_of_memory(plan);
  const bool is_mostly_passing =
      !dry_run && 2 * use_of(plan, memory_of_devices(plan, false), false).working > budget.needed;
  throw InputError(
      plan.resolved.find("devices")->where,
      text("the run needs about {} of memory{}{}, but {} {}; {}", bytes_text(budget.needed),
           sharers > 1 ? text(" on each of {} ranks", sharers) : "",
           is_mostly_passing ? ", mostly for models in flight, in a batch or held for aggregation"
                             : "",
           plan.runtime.memory_limit ? "runtime.memory_limit is" : "this machine has",
           bytes_text(budget.limit * sharers), ways_to_need_less(plan, budget)));
}

}  // namespace starling
