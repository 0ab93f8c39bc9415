#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/errors.h"
#include "sim/contacts/device_names.h"
#include "sim/contacts/mobility/waypoints.h"
#include "sim/contacts/point.h"
#include "sim/io/tables/table_reader.h"

namespace starling {

/// Where a file says that a device was at one time.
struct Fix {
  Time time = 0;
  Point point;  ///< In degrees, x is the longitude and y the latitude.
  int line = 0;
  int stint = 0;  ///< It goes up where the file says that the device was away.
};

/// The files of a recording. Its lines count on from one file to the next.
struct FixFile {
  std::string path;
  int lines_before = 0;
};

/// Recorded movement as its file has it.
struct RawFixes {
  std::string source;
  DeviceNames names;
  std::vector<std::vector<Fix>> devices;  ///< By index into `names`, and in the file's order.
  bool says_degrees = false;
  std::optional<Time> start;   ///< When the recording began, if the file tells.
  std::vector<FixFile> files;  ///< Empty if `source` is the only one.

  Location where(int line) const;
  /// They follow any that the device already has.
  void add(const std::string& device, std::vector<Fix> fixes);
  /// All names must be integers.
  void drop_devices_above(std::int64_t max_id);
};

/// Counts the rows that have one fault, so that one warning can cover them all.
class FaultyRows {
 public:
  void add(int line);
  std::int64_t count() const { return count_; }
  int first_line() const { return first_line_; }
  /// Says nothing if there are none. The count and the first line are added to `message`.
  void warn(const RawFixes& fixes, std::string_view message) const;

 private:
  std::int64_t count_ = 0;
  int first_line_ = 0;
};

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
