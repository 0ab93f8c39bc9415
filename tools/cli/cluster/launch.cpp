#include "tools/cli/cluster/launch.h"

#include "experiments/cluster/machine.h"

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

}  // namespace starling
