#include "sim/contacts/waypoints.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>
#include "sim/text/strings.h"
#include "sim/text/table_reader.h"

namespace starling {
namespace {

constexpr double kFastest = 1e4;
constexpr double kFarthest = 1e8;

double metres_between(Point a, Point b) { return std::hypot(a.x - b.x, a.y - b.y); }

double speed_between(const Waypoint& from, const Waypoint& to) {
  return metres_between(from.point, to.point) / to_seconds(to.time - from.time);
}

double coordinate(TableReader& reader, std::size_t column) {
  if (column >= reader.cells().size()) throw InputError(reader.where(), "this line is cut short");
  const std::optional<long double> number = reader.number(column);
  if (!number || std::abs(*number) > kFarthest)
    throw InputError(reader.where(), quote(reader.cells()[column]) + " is not a number within 1e8");
  return static_cast<double>(*number);
}

Time moment(TableReader& reader, std::size_t column) {
  const double seconds = coordinate(reader, column);
  if (seconds < 0) throw InputError(reader.where(), "a time is negative");
  return std::llround(static_cast<long double>(seconds) * kSecond);
}

void add_waypoint(std::vector<Waypoint>& path, const Waypoint& next, const Location& where) {
  if (!path.empty()) {
    constexpr double kRounding = 1e-3;
    if (next.time < path.back().time) throw InputError(where, "a device's times must not go back");
    const double metres = metres_between(path.back().point, next.point);
    if (metres > kRounding + (kFastest * to_seconds(next.time - path.back().time)))
      throw InputError(where, "a device jumps, or moves faster than the limit of 10 km/s");
    if (next.time == path.back().time) return;
  }
  path.push_back(next);
}

/// A new order ends the last one wherever the device then is.
void set_destination(std::vector<Waypoint>& path, Time now, Point target, double speed,
                     const Location& where) {
  Waypoint here{now, path.back().point};
  if (path.size() > 1 && now < path.back().time && now >= path[path.size() - 2].time) {
    const Waypoint unreached = path.back();
    path.pop_back();
    here.point = Leg{path.back().time, unreached.time, path.back().point, unreached.point}.at(now);
  }
  add_waypoint(path, here, where);
  if (speed <= 0) return;
  const double seconds = metres_between(here.point, target) / speed;
  if (seconds > kFarthest) throw InputError(where, "this move would take years");
  add_waypoint(path, {now + std::llround(seconds * kSecond), target}, where);
}

}  // namespace

Movements read_bonnmotion(std::string_view content, const std::string& source) {
  if (trimmed(content).starts_with("#3D"))
    throw InputError({source, 1}, "movements in three dimensions are not supported");
  Movements movements;
  TableReader reader(content, source, kBlankSeparator);
  while (reader.next()) {
    std::vector<Waypoint>& path = movements.emplace_back();
    for (std::size_t i = 0; i < reader.cells().size(); i += 3)
      add_waypoint(path,
                   {moment(reader, i), {coordinate(reader, i + 1), coordinate(reader, i + 2)}},
                   reader.where());
  }
  if (movements.empty()) throw InputError({source}, "it holds no movements");
  return movements;
}

Movements read_ns2(std::string_view content, const std::string& source) {
  std::string words(content);
  std::ranges::replace_if(
      words, [](char letter) { return letter == '"' || letter == '(' || letter == ')'; }, ' ');
  std::map<std::int64_t, std::vector<Waypoint>> paths;
  std::map<std::int64_t, std::set<std::string>> placed;
  TableReader reader(words, source, kBlankSeparator);
  while (reader.next()) {
    const std::vector<std::string>& cells = reader.cells();
    const auto is = [&](std::size_t index, std::string_view word) {
      return index < cells.size() && cells[index] == word;
    };
    if (is(0, "$god_") || is(3, "$god_")) continue;
    const bool places =
        is(0, "$node_") && is(2, "set") && (is(3, "X_") || is(3, "Y_") || is(3, "Z_"));
    if (!places && !(is(0, "$ns_") && is(1, "at") && is(3, "$node_") && is(5, "setdest"))) {
      throw InputError(
          reader.where(),
          R"(a line must read '$node_(0) set X_ 1.0' or '$ns_ at 2.0 "$node_(0) setdest X Y SPEED"')");
    }
    const auto node = static_cast<std::int64_t>(coordinate(reader, places ? 1 : 4));
    std::vector<Waypoint>& path = paths.try_emplace(node, 1).first->second;
    if (places && !is(3, "Z_")) {
      if (!placed[node].insert(cells[3]).second)
        throw InputError(reader.where(), text("node {} is placed twice", node));
      (is(3, "X_") ? path.front().point.x : path.front().point.y) = coordinate(reader, 4);
    } else if (!places) {
      if (placed[node].size() < 2)
        throw InputError(reader.where(), text("node {} moves before its X_ and Y_ are set", node));
      set_destination(path, moment(reader, 2), {coordinate(reader, 6), coordinate(reader, 7)},
                      coordinate(reader, 8), reader.where());
    }
  }
  Movements movements;
  for (auto& [node, path] : paths) {
    if (placed[node].size() < 2)
      throw InputError({source}, text("node {} has no X_ or no Y_", node));
    movements.push_back(std::move(path));
  }
  if (movements.empty()) throw InputError({source}, "it holds no movements");
  return movements;
}

Time last_waypoint(const Movements& movements) {
  Time last = 0;
  for (const auto& path : movements) last = std::max(last, path.back().time);
  return last;
}

std::vector<Encounter> encounters_within(const Movements& movements, double range, Time end) {
  Proximity::Limits limits{.range = range, .top_speed = 0.001, .end = end};
  Point low = movements.front().front().point;
  Point high = low;
  std::vector<Walker> walkers;
  for (const std::vector<Waypoint>& path : movements) {
    for (std::size_t i = 0; i < path.size(); ++i) {
      if (i > 0)
        limits.top_speed =
            std::clamp(speed_between(path[i - 1], path[i]), limits.top_speed, kFastest);
      low = {std::min(low.x, path[i].point.x), std::min(low.y, path[i].point.y)};
      high = {std::max(high.x, path[i].point.x), std::max(high.y, path[i].point.y)};
    }
    walkers.emplace_back([&path, here = Waypoint{0, path.front().point},
                          next = std::size_t{path.front().time == 0 ? 1U : 0U}]() mutable {
      const Waypoint from = std::exchange(
          here,
          next < path.size() ? path[next] : Waypoint{later(here.time, kLongestTime), here.point});
      ++next;
      return Leg{from.time, here.time, from.point, here.point};
    });
  }
  limits.spacing =
      metres_between(low, high) / std::sqrt(2.0 * static_cast<double>(movements.size()));
  Proximity proximity(std::move(walkers), limits, 0);
  std::vector<Encounter> found;
  while (const std::optional<Encounter> next = proximity.next()) found.push_back(*next);
  return found;
}

}  // namespace starling
