// Public API.
#pragma once

#include <compare>
#include <cstdint>

namespace starling {

/// A config's `privacy`, as devices need it. docs/privacy.md says what it promises.
struct Privacy {
  enum class Level : std::uint8_t { kNone, kClient, kExample };

  Level level = Level::kNone;
  double clip = 0;   ///< The longest that one unit's contribution to a sum may be.
  double noise = 0;  ///< The deviation of the noise on such a sum, in units of `clip`.
  /// Every client that is asked takes part: none is ever offline, and no message is lost.
  bool has_steady_clients = false;
  /// The clock may end the run, so that longer rounds make for fewer.
  bool ends_by_the_clock = false;
};

/// The noisy sums that a device has made, each of a Poisson sample with the same share.
struct NoisySums {
  double share = 1;  ///< It is 1 where sampling gives no protection.
  std::int64_t count = 0;

  auto operator<=>(const NoisySums&) const = default;
};

}  // namespace starling
