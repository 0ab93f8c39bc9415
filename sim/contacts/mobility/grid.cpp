#include "sim/contacts/mobility/grid.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace starling {

void Grid::fill(std::vector<Sighting>& sightings, double cell_width) {
  const auto count = static_cast<std::uint32_t>(sightings.size());
  const std::uint32_t buckets = std::bit_ceil(std::max(3 * count, 64U));
  // The golden section spreads the columns evenly. It is below a half, so no pair is met twice.
  column_step_ = static_cast<std::uint32_t>(0.381966 * buckets) | 1U;
  const auto cell_of = [&](double place) {
    constexpr double kFarthest = 1e18;
    const double cell = std::clamp(place / cell_width, -kFarthest, kFarthest);
    return static_cast<std::uint32_t>(static_cast<std::int64_t>(cell) - (cell < 0 ? 1 : 0));
  };
  starts_.assign(buckets + column_step_ + 2, 0);
  for (Sighting& each : sightings) {
    each.bucket =
        ((cell_of(each.middle.x) * column_step_) + cell_of(each.middle.y)) & (buckets - 1);
    ++starts_[each.bucket];
  }
  std::partial_sum(starts_.begin(), starts_.begin() + buckets, starts_.begin());
  sorted_.resize(count);
  for (const Sighting& each : sightings) sorted_[--starts_[each.bucket]] = each;
  for (std::size_t bucket = buckets; bucket < starts_.size(); ++bucket)
    starts_[bucket] = starts_[bucket - buckets] + count;
}

std::size_t Grid::close_pairs() const {
  std::size_t pairs = 0;
  for (std::size_t place = 0; place < sorted_.size(); ++place) {
    const std::uint32_t bucket = sorted_[place].bucket;
    const std::uint32_t next_column = bucket + column_step_;
    pairs += starts_[bucket + 2] - (place + 1);
    pairs += starts_[next_column + 2] - starts_[next_column - 1];
  }
  return pairs;
}

}  // namespace starling
