#pragma once

#include "sim/contacts/mobility/waypoints.h"

namespace starling {

/// The times that devices are within `range` which start by `last_start`, in that order. It is for
/// recorded movement, where devices come and go: its cost follows the waypoints and the contacts,
/// and not the number of devices that are absent, the area or the top speed. Each path must end
/// silent, and have no two waypoints at one time.
std::vector<Encounter> encounters_of_stints(const Movements& movements, double range,
                                            Time last_start);

}  // namespace starling
