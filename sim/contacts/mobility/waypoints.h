#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sim/contacts/mobility/proximity.h"

namespace starling {

struct Waypoint {
  Time time = 0;
  Point point;
  bool is_silent = false;  ///< Its radio is off from here to the next one.
};

/// Each device's waypoints, in order of time. It moves straight between them, and stands still
/// before the first and after the last. Two at one time are a jump.
using Movements = std::vector<std::vector<Waypoint>>;

/// In two or three dimensions, or as its DisasterArea model writes them.
Movements read_bonnmotion(std::string_view content, const std::string& source);
Movements read_ns2(std::string_view content, const std::string& source);
/// The same, with the number that each node has in the file.
std::map<std::int64_t, std::vector<Waypoint>> read_ns2_nodes(std::string_view content,
                                                             const std::string& source);

/// Where a device is at a time, or nothing while it is silent.
std::optional<Point> place_at(const std::vector<Waypoint>& path, Time time);

/// When a device is first anywhere with its radio on, or kNever.
Time first_presence(const std::vector<Waypoint>& path);
Time last_waypoint(const Movements& movements);
/// How a scan of them must go about it.
Proximity::Limits limits_of(const Movements& movements, double range, Time last_start);
/// The times that devices are within `range` of each other which start by `last_start`. One that
/// never ends lasts until kLongestTime.
std::vector<Encounter> encounters_within(const Movements& movements, double range, Time last_start);

/// The times that devices are within `range` which start by `last_start`, in that order. It is for
/// recorded movement, where devices come and go: its cost follows the waypoints and the contacts,
/// and not the number of devices that are absent, the area or the top speed. Each path must end
/// silent, and have no two waypoints at one time.
std::vector<Encounter> encounters_of_stints(const Movements& movements, double range,
                                            Time last_start);

}  // namespace starling
