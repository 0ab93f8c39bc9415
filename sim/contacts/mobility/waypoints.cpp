#include "sim/contacts/mobility/waypoints.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/contacts/mobility/recordings/fixes.h"

namespace starling {
namespace {

Walker walker_along(const std::vector<Waypoint>& path) {
  return [&path, here = Waypoint{0, path.front().point, path.front().is_silent},
          next = std::size_t{0}]() mutable {
    while (next < path.size() && path[next].time == here.time) here = path[next++];
    const Waypoint from = here;
    if (next < path.size()) {
      here = path[next++];
    } else {
      here.time = later(here.time, kLongestTime);
    }
    return Leg{from.time, here.time, from.point, here.point, from.is_silent};
  };
}

}  // namespace

std::optional<Point> place_at(const std::vector<Waypoint>& path, Time time) {
  const auto to = std::ranges::upper_bound(path, time, {}, &Waypoint::time);
  const Waypoint& from = to == path.begin() ? *to : *std::prev(to);
  // A contact includes its last instant, so a device is still there as it falls silent.
  const bool is_leaving =
      from.time == time && to - path.begin() > 1 && !std::prev(to, 2)->is_silent;
  if (from.is_silent && !is_leaving) return std::nullopt;
  if (to == path.begin() || to == path.end()) return from.point;
  return Leg{from.time, to->time, from.point, to->point}.at(time);
}

Time first_presence(const std::vector<Waypoint>& path) {
  const auto first = std::ranges::find(path, false, &Waypoint::is_silent);
  if (first == path.end()) return kNever;
  return first == path.begin() ? 0 : first->time;
}

Time last_waypoint(const Movements& movements) {
  Time last = 0;
  for (const auto& path : movements) last = std::max(last, path.back().time);
  return last;
}

Proximity::Limits limits_of(const Movements& movements, double range, Time last_start) {
  Proximity::Limits limits{
      .range = range, .top_speed = 0.001, .end = kLongestTime, .last_start = last_start};
  Point low = movements.front().front().point;
  Point high = low;
  for (const std::vector<Waypoint>& path : movements) {
    const Waypoint* from = nullptr;
    for (const Waypoint& to : path) {
      if (from != nullptr && from->time == to.time) {
        limits.jumps.push_back(to.time);
      } else if (from != nullptr) {
        limits.top_speed =
            std::clamp(metres_between(from->point, to.point) / to_seconds(to.time - from->time),
                       limits.top_speed, kFastest);
      }
      low = {std::min(low.x, to.point.x), std::min(low.y, to.point.y)};
      high = {std::max(high.x, to.point.x), std::max(high.y, to.point.y)};
      from = &to;
    }
  }
  std::ranges::sort(limits.jumps);
  limits.jumps.erase(std::ranges::unique(limits.jumps).begin(), limits.jumps.end());
  limits.spacing =
      metres_between(low, high) / std::sqrt(2.0 * static_cast<double>(movements.size()));
  return limits;
}

std::vector<Encounter> encounters_within(const Movements& movements, double range,
                                         Time last_start) {
  std::vector<Walker> walkers;
  for (const std::vector<Waypoint>& path : movements) walkers.push_back(walker_along(path));
  Proximity proximity(std::move(walkers), limits_of(movements, range, last_start), 0);
  std::vector<Encounter> found;
  while (const std::optional<Encounter> next = proximity.next()) found.push_back(*next);
  return found;
}

}  // namespace starling
