#pragma once

#include "sim/base/random.h"
#include "sim/contacts/mobility/proximity.h"

namespace starling {

/// Density proportional to x^-(1 + exponent) between two bounds.
struct PowerLaw {
  double exponent = 0;
  double low = 0;
  double high = 0;
};

/// A rectangle where a walker starts, and to which it goes back by chance instead of a flight.
struct Home {
  Point corner;
  Point size;
  double return_chance = 0;
};

/// Starts anywhere in `area`, then for ever flies in a uniform direction, bouncing off the walls,
/// and pauses (Rhee et al., "On the Levy-walk nature of human mobility"). Metres and seconds.
Walker levy_walker(RandomKey key, Point area, double speed, PowerLaw flights, PowerLaw pauses,
                   const std::optional<Home>& home = {});

/// Starts anywhere in `area`, then for ever walks to a uniform point and pauses.
Walker waypoint_walker(RandomKey key, Point area, double speed, Time pause);

}  // namespace starling
