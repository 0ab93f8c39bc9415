#include "sim/contacts/mobility/recordings/fixes.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/base/errors.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {

Location RawFixes::where(int line) const {
  const auto next = std::ranges::lower_bound(files, line, {}, &FixFile::lines_before);
  if (next == files.begin()) return {source, line};
  return {std::prev(next)->path, line - std::prev(next)->lines_before};
}

void RawFixes::add(const std::string& device, std::vector<Fix> fixes) {
  const int index = names.index_of(device);
  if (index == std::ssize(devices)) {
    devices.push_back(std::move(fixes));
  } else {
    devices[index].insert(devices[index].end(), fixes.begin(), fixes.end());
  }
}

void RawFixes::drop_devices_above(std::int64_t max_id) {
  const DeviceNames all_names = std::exchange(names, {});
  std::vector<std::vector<Fix>> all_devices = std::exchange(devices, {});
  for (int index = 0; index < all_names.size(); ++index) {
    if (all_names.number(index) > max_id) continue;
    add(all_names.name(index), std::move(all_devices[index]));
  }
}

void FaultyRows::add(int line) { first_line_ = count_++ == 0 ? line : std::min(first_line_, line); }

void FaultyRows::warn(const RawFixes& fixes, std::string_view message) const {
  if (count_ == 0) return;
  log_warning(fixes.where(first_line_).say(text("{} ({} in all)", message, count_)));
}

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
