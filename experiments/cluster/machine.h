#pragma once

#include <string>

namespace starling {

/// The cores that this process may use: those that it is bound to, within the quota of its control
/// groups and what Slurm has given its task.
int machine_cores();
/// The same for one of several processes on this machine, which divide what they share.
int cores_for_one_of(int processes);
/// The bytes that it may use together with those, within its control groups and its Slurm job.
double machine_memory();
std::string processor_name();

}  // namespace starling
