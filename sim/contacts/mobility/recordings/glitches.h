#pragma once

#include "sim/contacts/mobility/recordings/fixes.h"

namespace starling {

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

}  // namespace starling
