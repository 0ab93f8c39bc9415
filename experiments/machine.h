#pragma once

#include <string>

namespace starling {

/// The cores that this process may use, within its affinity mask and its container's quota.
int machine_cores();
/// The bytes that it may use, within its container's limit.
double machine_memory();
std::string processor_name();

}  // namespace starling
