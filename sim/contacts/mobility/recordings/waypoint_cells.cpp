#include "sim/contacts/mobility/recordings/waypoint_cells.h"

#include <cmath>

#include "sim/io/strings.h"

namespace starling {

double metres_between(Point a, Point b) {
  return std::hypot(std::hypot(a.x - b.x, a.y - b.y), a.z - b.z);
}

double read_coordinate(TableReader& row, std::size_t column) {
  if (column >= row.cells().size()) throw InputError(row.where(), "this line is cut short");
  const std::optional<long double> number = row.number(column);
  if (!number || std::abs(*number) > kFarthest)
    throw InputError(row.where(), quote(row.cells()[column]) + " is not a number within 1e8");
  return static_cast<double>(*number);
}

Time read_moment(TableReader& row, std::size_t column) {
  const double seconds = read_coordinate(row, column);
  if (seconds < 0) throw InputError(row.where(), "a time is negative");
  return std::llround(static_cast<long double>(seconds) * kSecond);
}

void add_waypoint(std::vector<Waypoint>& path, const Waypoint& next, const Location& where) {
  if (!path.empty()) {
    constexpr double kRounding = 1e-3;
    if (next.time < path.back().time) throw InputError(where, "a device's times must not go back");
    const double metres = metres_between(path.back().point, next.point);
    if (metres > kRounding + (kFastest * to_seconds(next.time - path.back().time)))
      throw InputError(where, "a device jumps, or moves faster than the limit of 10 km/s");
    if (next.time == path.back().time) {
      path.back().is_silent = next.is_silent;
      return;
    }
  }
  path.push_back(next);
}

}  // namespace starling
