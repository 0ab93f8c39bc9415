#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sim/base/time.h"

namespace starling {

struct Timestamp {
  Time since_1970 = 0;
  bool has_zone = false;
};

/// How to read 01/02/2024, which has two meanings.
enum class DateOrder : std::uint8_t { kUnknown, kDayFirst, kMonthFirst };

/// Reads ISO 8601: "2012-04-11", "2012-04-11 07:59", "2012-04-11T07:59:09.5+02:00".
/// The date may also be "11.04.2012", "11 Apr 2012" or, if its `order` is known, "11/04/2012" or
/// "11-04-2012". The time may end with AM or PM.
/// A trace has millions of these, and std::chrono::parse takes seven times as long.
std::optional<Timestamp> parse_timestamp(std::string_view string,
                                         DateOrder order = DateOrder::kUnknown);

}  // namespace starling
