#include "tools/cli/cluster/launch.h"

#include <hwloc.h>

#include "experiments/cluster/machine.h"
#include "sim/base/log.h"

namespace starling {
namespace {

int count_in(const char* name, int otherwise) {
  return static_cast<int>(integer_variable(name).value_or(otherwise));
}

/// Slurm writes 2, 2, 2, 1 as "2(x3),1".
int tasks_on_node(const std::string& counts, std::int64_t node) {
  for (const std::string& item : split(counts, ',')) {
    const std::size_t mark = item.find("(x");
    node -= mark == std::string::npos
                ? 1
                : parse_integer(item.substr(mark + 2, item.size() - mark - 3)).value_or(1);
    if (node < 0) return static_cast<int>(parse_integer(item.substr(0, mark)).value_or(1));
  }
  return 1;
}

struct Cores {
  int bound = 0;
  int hardware_threads = 0;  ///< Of those.
  int allowed = 0;           ///< By the control group.
};

Cores count_cores() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return {};
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology,
                                                                          hwloc_topology_destroy);
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> bound(hwloc_bitmap_alloc(),
                                                                        hwloc_bitmap_free);
  if (hwloc_topology_load(topology) != 0 ||
      hwloc_get_cpubind(topology, bound.get(), HWLOC_CPUBIND_THREAD) != 0)
    return {};
  Cores cores{.hardware_threads = hwloc_bitmap_weight(bound.get())};
  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  for (hwloc_obj_t core = hwloc_get_obj_by_depth(topology, depth, 0); core != nullptr;
       core = core->next_cousin) {
    ++cores.allowed;
    cores.bound += hwloc_bitmap_intersects(core->cpuset, bound.get());
  }
  if (hwloc_bitmap_isincluded(hwloc_topology_get_allowed_cpuset(topology), bound.get()) != 0)
    return {};
  return cores;
}

}  // namespace

Launch Launch::of_this_process() {
  // In a job, mpirun starts its daemons with srun, whose variables then count those.
  if (const int size = count_in("OMPI_COMM_WORLD_SIZE", 0); size > 0)
    return {Launcher::kMpirun, size, true, count_in("OMPI_COMM_WORLD_LOCAL_SIZE", 1)};
  const int tasks = count_in("SLURM_STEP_NUM_TASKS", 0);
  if (const int size = count_in("PMI_SIZE", 0); size > 0 && size != tasks)
    return {Launcher::kMpirun, size, true};
  if (tasks == 0) return {};
  return {Launcher::kSrun,
          tasks,
          integer_variable("PMIX_RANK") || integer_variable("PMI_SIZE"),
          tasks_on_node(variable("SLURM_STEP_TASKS_PER_NODE"), count_in("SLURM_NODEID", 0)),
          count_in("SLURM_PROCID", 0),
          count_in("SLURM_LOCALID", 0),
          text("{}.{}.{}", variable("SLURM_JOB_ID"), count_in("SLURM_RESTART_COUNT", 0),
               variable("SLURM_STEP_ID"))};
}

void report_binding(const Launch& launch, const Team& team, int threads) {
  if (launch.launcher == Launch::Launcher::kNone || team.local_rank() != 0) return;
  const Cores cores = count_cores();
  if (cores.bound == 0) return;
  const bool is_srun = launch.launcher == Launch::Launcher::kSrun;
  const std::string fact =
      text("{} has bound each rank to {} of this machine's {} {}, and each computes on {} {}",
           is_srun ? "srun" : "mpirun", cores.bound, cores.allowed,
           cores.allowed == 1 ? "core" : "cores", threads, threads == 1 ? "thread" : "threads");
  // Under Slurm, the machine's other cores may be another job's.
  const bool leaves_cores_idle =
      std::int64_t{cores.bound} * team.local_size() <
      std::min<std::int64_t>(cores.allowed,
                             integer_variable("SLURM_CPUS_ON_NODE").value_or(cores.allowed));
  if (!leaves_cores_idle && threads <= cores.hardware_threads) return log_info(fact);
  log_warning(
      text("{}; give {} for more", fact,
           is_srun ? "srun --cpus-per-task N" : "mpirun --bind-to none, or --map-by slot:PE=N,"));
}

}  // namespace starling
