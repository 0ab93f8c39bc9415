#pragma once

#include <vector>

#include "sim/contacts/mobility/waypoints.h"
#include "sim/io/tables/table_reader.h"

namespace starling {

// What the readers of waypoint files share.

/// In metres a second.
inline constexpr double kFastest = 1e4;
/// For coordinates in metres, and for times in seconds.
inline constexpr double kFarthest = 1e8;

double metres_between(Point a, Point b);

double read_coordinate(TableReader& row, std::size_t column);
Time read_moment(TableReader& row, std::size_t column);

/// Refuses a waypoint that the device cannot reach from its last one.
void add_waypoint(std::vector<Waypoint>& path, const Waypoint& next, const Location& where);

}  // namespace starling
