#pragma once

#include "sim/contacts/mobility/recordings/fixes.h"

namespace starling {

/// Refuses fixes that look like degrees if the file does not say so, and the other way round.
/// Each device's fixes must be in order of time.
void check_coordinate_unit(const RawFixes& fixes);

/// Turns longitude, latitude and height into metres east, north and up from the middle of the
/// fixes. It only moves and turns the WGS 84 ellipsoid, so no distance is distorted. Fixes at 0, 0
/// or off the globe are dropped with a warning.
void degrees_to_metres(RawFixes& fixes);

}  // namespace starling
