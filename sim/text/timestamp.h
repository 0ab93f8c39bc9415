#pragma once

#include <optional>
#include <string_view>

#include "sim/time.h"

namespace starling {

struct Timestamp {
  Time since_1970 = 0;
  bool has_zone = false;
};

/// Reads ISO 8601: "2012-04-11", "2012-04-11 07:59", "2012-04-11T07:59:09.5+02:00".
/// The date may also be "11.04.2012" or "11 Apr 2012".
std::optional<Timestamp> parse_timestamp(std::string_view string);

}  // namespace starling
