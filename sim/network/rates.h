#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "sim/base/time.h"

namespace starling {

inline constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// A node's own limits in bits a second, shared by all its links.
struct NodeCapacity {
  double uplink = kUnlimited;
  double downlink = kUnlimited;
};

/// The time that `bits` take at `rate`, to the nearest nanosecond.
inline Time sending_time(long double bits, double rate) {
  if (std::isinf(rate)) return 0;
  const long double nanoseconds = bits * kSecond / rate;
  return nanoseconds < kLongestTime ? nearest_time(nanoseconds) : kNever;
}

/// Most of a run's messages have one of two lengths, so this remembers the last two answers.
class SendingTimes {
 public:
  Time of(std::int64_t bytes, double rate) {
    for (const Known& known : known_) {
      if (known.bytes == bytes && known.rate == rate) return known.time;
    }
    known_ = {Known{bytes, rate, sending_time(8.0L * bytes, rate)}, known_.front()};
    return known_.front().time;
  }

 private:
  struct Known {
    std::int64_t bytes = -1;
    double rate = 0;
    Time time = 0;
  };

  std::array<Known, 2> known_;
};

inline long double bits_left_after(long double bits, Time elapsed, double rate) {
  if (elapsed == 0) return bits;
  return std::max(0.0L, bits - (static_cast<long double>(elapsed) * rate / kSecond));
}

/// The whole bytes that have left, of a message of `bytes`.
inline std::int64_t bytes_sent_with(long double bits_left, std::int64_t bytes) {
  // Rounding in the rate must not turn a whole number of bytes into the next one up.
  constexpr long double kSlackBytes = 1e-6L;
  return bytes - static_cast<std::int64_t>(std::ceil((bits_left / 8) - kSlackBytes));
}

}  // namespace starling
