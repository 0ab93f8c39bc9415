#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

#include "sim/io/strings.h"

namespace starling {

/// The cores that this process may use: those that it is bound to, within the quota of its control
/// groups and what Slurm has given its task.
int machine_cores();
/// The same for one of several processes on this machine, which divide what they share.
int cores_for_one_of(int processes);
/// The bytes that it may use together with those, within its control groups and its Slurm job.
double machine_memory();
std::string processor_name();

/// The tightest limits of this process's control groups and of all those above them. Schedulers and
/// containers set theirs this way.
struct ControlGroupLimits {
  std::optional<double> cores;
  std::optional<double> bytes;
};

/// It knows both versions of cgroups. `root` is where /proc and the mounts are.
ControlGroupLimits control_group_limits(const std::filesystem::path& root = "/");

/// Empty if it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  return value != nullptr ? value : "";
}

inline std::optional<std::int64_t> integer_variable(const char* name) {
  return parse_integer(variable(name));
}

}  // namespace starling
