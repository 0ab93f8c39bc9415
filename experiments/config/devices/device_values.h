#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/contacts/roster.h"

namespace starling {

/// The keys of `{file: PATH, column: NAME, unit: UNIT}`, for a group's key `parameter`.
Schema device_file_schema(const Parameter& parameter);

/// The value that such a table has for each of `devices`: by name, or by row if it has no names.
/// The file's hash goes into `inputs`.
std::vector<double> read_device_values(const Settings& settings, const Parameter& parameter,
                                       const std::vector<DeviceId>& devices, Roster& roster,
                                       std::map<std::string, std::string>& inputs);

}  // namespace starling
