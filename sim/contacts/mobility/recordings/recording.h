#pragma once

#include <optional>

#include "sim/contacts/mobility/recordings/glitches.h"
#include "sim/contacts/mobility/waypoints.h"

namespace starling {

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
