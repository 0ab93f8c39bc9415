// Public API.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string_view>

namespace starling {

/// Something that a device chose. Its strings are literals.
struct Choice {
  std::string_view event;   ///< A contact was "used" or "declined", or a request was "sent".
  std::string_view reason;  ///< Why it was declined.
  int size = 0;
  int bits = 0;
  int reply_bits = 0;
  std::int64_t staleness = -1;  ///< Of an update that a server "applied".

  auto operator<=>(const Choice&) const = default;
};

/// What a device has done so far.
struct Tally {
  std::int64_t steps = 0;  ///< Gradient steps that it applied as a learner.
  double flops = 0;        ///< Spent on gradients, its own and others'.
  std::map<Choice, std::int64_t> choices;
};

}  // namespace starling
