#pragma once

#include <string>
#include <string_view>
#include <vector>
#include "sim/contacts/proximity.h"

namespace starling {

struct Waypoint {
  Time time = 0;
  Point point;
};

/// Each device's waypoints, in order of time. It moves straight between them, and stands still
/// before the first and after the last.
using Movements = std::vector<std::vector<Waypoint>>;

Movements read_bonnmotion(std::string_view content, const std::string& source);
Movements read_ns2(std::string_view content, const std::string& source);

Time last_waypoint(const Movements& movements);
/// When devices are within `range` of each other, up to `end`.
std::vector<Encounter> encounters_within(const Movements& movements, double range, Time end);

}  // namespace starling
