// Public API.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace starling {

/// Virtual time in whole nanoseconds: an instant since the run began, or a span.
using Time = std::int64_t;

inline constexpr Time kMicrosecond = 1'000;
inline constexpr Time kMillisecond = 1'000'000;
inline constexpr Time kSecond = 1'000'000'000;
inline constexpr Time kNever = std::numeric_limits<Time>::max();
/// The longest span an input may give (100 years), so that a sum of two cannot overflow.
inline constexpr Time kLongestTime = kSecond * 86'400 * 365 * 100;

constexpr double to_seconds(Time time) { return static_cast<double>(time) / kSecond; }

/// What std::llround gives for a number that is not negative, at a fraction of its cost.
inline Time nearest_time(long double nanoseconds) {
  const Time nearest_even = std::llrint(nanoseconds);
  return nearest_even + (nanoseconds - nearest_even == 0.5L ? 1 : 0);
}

/// `start + span`, or kNever if that does not fit.
constexpr Time later(Time start, Time span) {
  return span > kNever - start ? kNever : start + span;
}

/// `count * span`, or kNever if that does not fit.
constexpr Time repeated(Time span, std::int64_t count) {
  return count > 0 && span > kNever / count ? kNever : span * count;
}

/// Devices are numbered from 0. A server, if there is one, comes after them.
using DeviceId = int;
inline constexpr DeviceId kNobody = -1;
inline constexpr int kMaxDevices = 10'000'000;

}  // namespace starling
