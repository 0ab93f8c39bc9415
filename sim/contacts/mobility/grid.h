#pragma once

#include <cstdint>
#include <vector>

#include "sim/base/time.h"
#include "sim/contacts/point.h"

namespace starling {

/// Where a device is during one window of time.
struct Sighting {
  DeviceId device = kNobody;
  std::uint32_t bucket = 0;  ///< The grid's.
  Point middle;
  Point drift;       ///< From the window's middle to its end, if it goes straight throughout.
  double doubt = 0;  ///< How far it may stray from that line.
};

/// Finds the devices that are in the same or in neighbouring square cells. The plane is wound onto
/// a ring of buckets, so memory follows the number of devices and not the area.
class Grid {
 public:
  void fill(std::vector<Sighting>& sightings, double cell_width);

  /// How many pairs for_each_close_pair() visits.
  std::size_t close_pairs() const;

  /// Visits each such pair once, and a few others whose cells share buckets.
  template <class Visit>
  void for_each_close_pair(const Visit& visit) const {
    for (std::size_t place = 0; place < sorted_.size(); ++place) {
      const Sighting& one = sorted_[place];
      const auto visit_from = [&](std::size_t other, std::uint32_t end_bucket) {
        const std::size_t end = starts_[end_bucket];
        for (; other < end; ++other)
          visit(one, sorted_[other < sorted_.size() ? other : other - sorted_.size()]);
      };
      visit_from(place + 1, one.bucket + 2);
      const std::uint32_t next_column = one.bucket + column_step_;
      visit_from(starts_[next_column - 1], next_column + 2);
    }
  }

 private:
  std::uint32_t column_step_ = 0;  ///< From a cell's bucket to that of the cell on its right.
  std::vector<Sighting> sorted_;
  /// Where each bucket starts in `sorted_`. It goes on into a second turn of the ring.
  std::vector<std::uint32_t> starts_;
};

}  // namespace starling
