#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "sim/base/time.h"

namespace starling {

/// What one side did at one contact. docs/explaining.md defines the outcomes and their reasons.
struct ContactRecord {
  Time start = 0;
  Time end = 0;
  DeviceId device = kNobody;
  DeviceId peer = kNobody;
  std::string_view outcome;
  std::string_view reason;
  std::int64_t steps = 0;
  std::int64_t bytes_sent = 0;
  Time opened = kNever;  ///< When the two sides began to talk, if they did.
};

/// What a device's contacts came to, and where its time went.
struct Activity {
  std::int64_t contacts = 0;
  std::int64_t contacts_used = 0;
  Time computing = 0;
  Time sending = 0;
  Time offline = 0;
};

struct OutcomeTotals {
  std::int64_t sides = 0;
  std::int64_t steps = 0;
  std::int64_t bytes_sent = 0;
};

/// By outcome and reason.
using Outcomes = std::map<std::pair<std::string_view, std::string_view>, OutcomeTotals>;

/// A stretch of time in which a device's processor worked.
struct Computation {
  Time start = 0;
  Time end = 0;
  DeviceId device = kNobody;
};

}  // namespace starling
