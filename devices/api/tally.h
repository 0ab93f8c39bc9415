// Public API.
#pragma once

#include <boost/container/flat_map.hpp>
#include <boost/container/small_vector.hpp>
#include <compare>
#include <cstdint>
#include <string_view>

namespace starling {

/// Equal literals mostly have one address, which spares comparing their letters.
inline bool is_same_literal(std::string_view one, std::string_view other) {
  return one.size() == other.size() && (one.data() == other.data() || one == other);
}

/// Something that a device chose. Its strings are literals.
struct Choice {
  std::string_view event;   ///< A contact was "used" or "declined", or a request was "sent".
  std::string_view reason;  ///< Why it was declined.
  int size = 0;
  int bits = 0;
  int reply_bits = 0;
  std::int64_t staleness = -1;  ///< Of an update that a server "applied".

  auto operator<=>(const Choice&) const = default;
  bool operator==(const Choice& other) const {
    return is_same_literal(event, other.event) && is_same_literal(reason, other.reason) &&
           size == other.size && bits == other.bits && reply_bits == other.reply_bits &&
           staleness == other.staleness;
  }
};

/// What a device has done so far.
struct Tally {
  std::int64_t steps = 0;  ///< Gradient steps that it applied as a learner.
  double flops = 0;        ///< Spent on gradients, its own and others'.
  boost::container::small_flat_map<Choice, std::int64_t, 1> choices;
};

}  // namespace starling
