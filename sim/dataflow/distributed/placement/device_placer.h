#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <vector>

#include "sim/base/time.h"

namespace starling {

/// A device that keeps a model of its own, as one stretch of ops shows it.
struct DevicePlacement {
  /// The bytes that would move if it were not on the same rank as something.
  struct Tie {
    int to = 0;
    double bytes = 0;
  };

  DeviceId device = kNobody;
  double seconds = 0;
  std::int64_t bytes = 0;                             ///< Of its largest value.
  boost::container::small_vector<Tie, 4> to_devices;  ///< By their places in the stretch's list.
  boost::container::small_vector<Tie, 2> to_ranks;
};

/// Gives each device a rank, and moves it as it meets others. It is the greedy streaming partition
/// of Stanton and Kliot (KDD 2012) in breadth-first order: a device joins the rank that it has the
/// most to do with, among those that do not yet have their share of the work and of the memory.
class DevicePlacer {
 public:
  explicit DevicePlacer(int ranks) : seconds_(ranks), bytes_(ranks) {}

  /// Returns the rank of each.
  std::vector<int> settle(std::span<const DevicePlacement> placements);

 private:
  struct Home {
    int rank = 0;
    std::int64_t bytes = 0;
  };
  struct Share {
    double seconds = 0;
    double bytes = 0;
  };

  Share make_room_for(std::span<const DevicePlacement> placements);
  int best_rank(const DevicePlacement& placement, std::span<const double> ties, Share share) const;

  std::vector<Home> homes_;      ///< By device.
  std::vector<double> seconds_;  ///< By rank, the work that it was given of late.
  std::vector<double> bytes_;
};

}  // namespace starling
