#include "experiments/cluster/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>
#include <algorithm>
#include <cmath>
#include <fstream>

#include "sim/io/strings.h"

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

namespace fs = std::filesystem;

bool lists(const std::string& names, const std::string& name) {
  return std::ranges::count(split(names, ','), name) > 0;
}

/// This process's group under a controller of version 1, or under version 2 if that is empty.
std::optional<fs::path> own_group(const fs::path& root, const std::string& controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(file, number, ':') &&
                                               std::getline(file, controllers, ':') &&
                                               std::getline(file, group);) {
    if (controller.empty() ? controllers.empty() : lists(controllers, controller)) return group;
  }
  return std::nullopt;
}

/// The folders of that group, and of those above it as far as they are mounted.
std::vector<fs::path> group_folders(const fs::path& root, const std::string& controller) {
  const std::optional<fs::path> group = own_group(root, controller);
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; group && std::getline(mounts, line);) {
    // See proc_pid_mountinfo(5). The type, the source and the options come last.
    const std::vector<std::string> fields = split(line, ' ');
    constexpr std::size_t kFewestFields = 10;
    if (fields.size() < kFewestFields) continue;
    const std::string& type = fields[fields.size() - 3];
    if (controller.empty() ? type != "cgroup2"
                           : type != "cgroup" || !lists(fields.back(), controller))
      continue;
    std::vector<fs::path> folders{root / fs::path(fields[4]).relative_path()};
    for (const fs::path& name : group->lexically_relative(fields[3])) {
      if (name == "..") break;
      folders.push_back(folders.back() / name);
    }
    return folders;
  }
  return {};
}

/// A file that sets no limit holds "max" or -1.
void tighten(std::optional<double>& limit, const fs::path& file, double unit = 1) {
  if (double value = 0; std::ifstream(file) >> value && value > 0 && unit > 0)
    limit = std::min(limit.value_or(value / unit), value / unit);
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
  static const std::string name = []() -> std::string {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);) {
      if (line.starts_with("model name"))
        return std::string(trimmed(line.substr(line.find(':') + 1)));
    }
    return "unknown";
  }();
  return name;
}

ControlGroupLimits control_group_limits(const fs::path& root) {
  ControlGroupLimits limits;
  double period = 0;
  for (const fs::path& folder : group_folders(root, "")) {
    if (std::string quota; std::ifstream(folder / "cpu.max") >> quota >> period)
      tighten(limits.cores, folder / "cpu.max", period);
    for (const char* file : {"memory.max", "memory.high"}) tighten(limits.bytes, folder / file);
  }
  for (const fs::path& folder : group_folders(root, "cpu")) {
    if (std::ifstream(folder / "cpu.cfs_period_us") >> period)
      tighten(limits.cores, folder / "cpu.cfs_quota_us", period);
  }
  for (const fs::path& folder : group_folders(root, "memory"))
    tighten(limits.bytes, folder / "memory.limit_in_bytes");
  return limits;
}

}  // namespace starling
