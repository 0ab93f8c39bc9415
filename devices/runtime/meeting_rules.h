#pragma once

#include <cstdint>

namespace starling {

/// A config's `contacts.when_busy` and `contacts.hold`.
struct MeetingRules {
  enum class WhenBusy : std::uint8_t { kWait, kSkip, kParallel };

  WhenBusy when_busy = WhenBusy::kWait;
  bool hold_whole_contact = false;
};

}  // namespace starling
