#pragma once

#include <cstdint>

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <optional>
#include <vector>

#include "sim/base/random.h"
#include "sim/contacts/contacts.h"
#include "sim/contacts/mobility/grid.h"

namespace starling {

/// A straight move at one speed, or a pause.
struct Leg {
  Time start = 0;
  Time end = 0;
  Point from;
  Point to;
  bool is_silent = false;  ///< Its radio is off, so it meets nobody.

  Point at(Time time) const;
};

/// Gives a device's legs for ever. Each takes time, and starts when the last one ended. It also
/// starts where that one ended, except at the times in Proximity::Limits::jumps.
using Walker = std::function<Leg()>;

Track track_along(Walker walker);

/// Turns movement into encounters, at exact crossing times. It works through time in windows and
/// compares only devices in neighbouring cells of a grid, so cost follows the number of contacts.
class Proximity {
 public:
  struct Limits {
    double range = 0;
    double top_speed = 0;
    double spacing = 0;        ///< The usual distance between devices. It affects only the cost.
    Time end = 0;              ///< Encounters are cut here.
    std::vector<Time> jumps;   ///< When any device changes place at once, in order.
    Time last_start = kNever;  ///< Encounters that start later are not looked for.
    /// One that is still going on after this many moves past `last_start` lasts until `end`.
    std::int64_t moves_ahead = std::numeric_limits<std::int64_t>::max();

    /// The time that one scan of all the devices covers.
    Time window() const;
  };

  Proximity(std::vector<Walker> walkers, const Limits& limits, RandomKey tie_key);

  std::optional<Encounter> next();

 private:
  const Leg& leg_at(DeviceId device, Time time);
  Sighting sight(DeviceId device, Time window_end);
  void scan_window();
  void follow_candidates(Time window_end);
  void follow_pair(DeviceId a, DeviceId b, Time window_end);

  std::vector<Walker> walkers_;
  Limits limits_;
  RandomKey tie_key_;
  Time window_;
  Time scanned_until_ = 0;
  std::vector<boost::container::small_vector<Leg, 2>> legs_;
  std::vector<Sighting> sightings_;
  Grid grid_;
  /// Pairs that may meet. A few wait here while their legs are brought into the cache.
  std::vector<Edge> candidates_;
  /// The ends of encounters that outlast the scanned time.
  boost::unordered_flat_map<Edge, Time> ongoing_;
  std::vector<Encounter> found_;  ///< Latest first.
};

}  // namespace starling
