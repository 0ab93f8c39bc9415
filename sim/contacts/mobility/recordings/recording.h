#pragma once

#include <optional>

#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/contacts/mobility/waypoints.h"

namespace starling {

/// Refuses fixes that look like degrees if the file does not say so, and the other way round.
/// Each device's fixes must be in order of time.
void check_coordinate_unit(const RawFixes& fixes);

/// Turns longitude, latitude and height into metres east, north and up from the middle of the
/// fixes. It only moves and turns the WGS 84 ellipsoid, so no distance is distorted. Fixes at 0, 0
/// or off the globe are dropped with a warning.
void degrees_to_metres(RawFixes& fixes);

/// Which fixes of a device may be joined by a straight move.
struct MoveLimits {
  Time max_gap = 600 * kSecond;
  double max_speed = 250 / 3.6;

  /// Whether nothing says that the device was away in between.
  bool are_consecutive(const Fix& from, const Fix& to) const;
  bool is_too_fast(const Fix& from, const Fix& to) const;
};

/// Leaves each device one fix at a time, and drops those that it cannot have visited, with a
/// warning. The fixes must be in metres, and in order of time.
void drop_glitches(RawFixes& fixes, const MoveLimits& limits);

struct FixRules {
  MoveLimits limits;
  std::optional<bool> in_degrees;  ///< If it is not set, the file tells.
};

Schema fix_parameters();
FixRules read_fix_rules(const Settings& settings);

/// Recorded movement in metres. A device is silent while it is absent.
struct Recording {
  DeviceNames names;    ///< In sorted order, so the order of the file's rows changes nothing.
  Movements movements;  ///< By index into `names`.
  Time origin = 0;      ///< The time in the file that is time 0.
};

/// Joins each device's fixes with straight moves, where the rules allow.
Recording join_fixes(RawFixes fixes, const FixRules& rules);

}  // namespace starling
