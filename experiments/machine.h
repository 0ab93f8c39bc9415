#pragma once

#include <string>

namespace starling {

/// The cores that this process may use, within its affinity mask and its container's quota.
int machine_cores();
/// The same for one of several processes on this machine, unless each is bound to cores of its own.
int cores_for_one_of(int processes);
/// The bytes that it may use, within its container's limit.
double machine_memory();
std::string processor_name();

}  // namespace starling
