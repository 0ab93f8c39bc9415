#pragma once

#include <cstdint>

#include "sim/base/time.h"

namespace starling {

/// A config's `contacts.duration_known`.
struct DurationKnowledge {
  enum class Kind : std::uint8_t { kExact, kNoisy, kFromHistory };

  Kind kind = Kind::kExact;
  double error = 0;     ///< The standard deviation of the logarithm of a noisy length.
  int history = 0;      ///< How many past lengths are kept for each pair, and for each device.
  double quantile = 0;  ///< Of those, the one that is expected.
};

/// A config's `contacts.when_busy` and `contacts.hold`, and the delays of its radio.
struct MeetingRules {
  enum class WhenBusy : std::uint8_t { kWait, kSkip, kParallel };

  WhenBusy when_busy = WhenBusy::kWait;
  bool hold_whole_contact = false;
  Time discovery = 0;
  Time connection = 0;
};

}  // namespace starling
