// Public API.
#pragma once

#include <cstdint>
#include <vector>

#include "models/spec/layout.h"
#include "sim/base/time.h"
#include "sim/network/rates.h"

namespace starling {

/// What a device tells those it meets.
struct Profile {
  int size = 0;
  int power = 0;  ///< The largest size that it can train for another; 0 is none.
  int max_bits = 64;
  Time step_time = 0;
  std::vector<std::int64_t> label_counts;
  double speed = kUnlimited;  ///< FLOP/s.
  std::int64_t batch = 0;     ///< Examples in one of its steps.
  bool shows_labels = true;   ///< If not, all its examples count under the first label.

  std::int64_t examples() const;
  /// Those of which it has examples, in rising order.
  Labels labels() const;
  /// How long `steps` that go through `examples_seen` examples take on this model.
  Time computing_time(const Layout& layout, std::int64_t steps, std::int64_t examples_seen) const;
  Time step_time_for(const Layout& layout) const { return computing_time(layout, 1, batch); }

  /// As the fields of a greeting, and back.
  std::vector<double> to_fields() const;
  static Profile from_fields(const std::vector<double>& fields, std::size_t classes);
};

}  // namespace starling
