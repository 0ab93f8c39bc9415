#include "experiments/cluster/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace starling {
namespace {

const ControlGroupLimits& group_limits() {
  static const ControlGroupLimits limits = control_group_limits();
  return limits;
}

/// Slurm gives no amount, or 0, where it sets no limit.
double granted(const char* name) {
  const std::int64_t amount = integer_variable(name).value_or(0);
  return amount > 0 ? static_cast<double>(amount) : INFINITY;
}

/// Outside a job, srun tells a task of its memory only by this limit.
double resident_limit_under_slurm() {
  rlimit limit{};
  return integer_variable("SLURM_JOB_ID") && getrlimit(RLIMIT_RSS, &limit) == 0
             ? static_cast<double>(limit.rlim_cur)
             : INFINITY;
}

double bound_cores() {
  cpu_set_t allowed{};
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

}  // namespace

int machine_cores() { return cores_for_one_of(1); }

int cores_for_one_of(int processes) {
  const double shared =
      std::min({static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN)),
                std::ceil(group_limits().cores.value_or(INFINITY)), granted("SLURM_CPUS_ON_NODE")});
  const double own = std::min({bound_cores(), shared / processes, granted("SLURM_CPUS_PER_TASK")});
  return std::max(static_cast<int>(own), 1);
}

double machine_memory() {
  constexpr double kSlurmUnit = 1 << 20;
  return std::min(
      {static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGE_SIZE)),
       group_limits().bytes.value_or(INFINITY), kSlurmUnit * granted("SLURM_MEM_PER_NODE"),
       kSlurmUnit * granted("SLURM_MEM_PER_CPU") * granted("SLURM_CPUS_ON_NODE"),
       resident_limit_under_slurm()});
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name"))
      return std::string(trimmed(line.substr(line.find(':') + 1)));
  }
  return "unknown";
}

}  // namespace starling
