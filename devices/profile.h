#pragma once

#include <cstdint>
#include <vector>

#include "sim/time.h"

namespace starling {

/// What a device tells those it meets.
struct Profile {
  int size = 0;
  int power = 0;  ///< The largest size that it can train for another; 0 is none.
  int max_bits = 64;
  Time step_time = 0;
  std::vector<std::int64_t> label_counts;

  std::int64_t examples() const;

  /// As the fields of a greeting, and back.
  std::vector<double> to_fields() const;
  static Profile from_fields(const std::vector<double>& fields);
};

}  // namespace starling
