#include "devices/api/profile.h"

#include <cmath>
#include <numeric>
#include <span>

namespace starling {

std::int64_t Profile::examples() const {
  return std::accumulate(label_counts.begin(), label_counts.end(), std::int64_t{0});
}

Labels Profile::labels() const {
  Labels held;
  for (Label label = 0; label < std::ssize(label_counts); ++label) {
    if (label_counts[label] > 0) held.push_back(label);
  }
  return held;
}

std::vector<double> Profile::to_fields() const {
  std::vector<double> fields;
  fields.reserve(label_counts.size() + 6);
  fields.assign({1.0 * size, 1.0 * power, 1.0 * max_bits, static_cast<double>(step_time)});
  for (const std::int64_t count : label_counts) fields.push_back(static_cast<double>(count));
  if (std::isfinite(speed)) fields.insert(fields.end(), {speed, static_cast<double>(batch)});
  return fields;
}

Profile Profile::from_fields(const std::vector<double>& fields, std::size_t classes) {
  const auto counts = std::span(fields).subspan(4, classes);
  Profile profile{.size = static_cast<int>(fields.at(0)),
                  .power = static_cast<int>(fields.at(1)),
                  .max_bits = static_cast<int>(fields.at(2)),
                  .step_time = static_cast<Time>(fields.at(3)),
                  .label_counts = {counts.begin(), counts.end()}};
  if (fields.size() > 4 + classes) {
    profile.speed = fields[4 + classes];
    profile.batch = static_cast<std::int64_t>(fields.at(5 + classes));
  }
  return profile;
}

Time Profile::computing_time(const Layout& layout, std::int64_t steps,
                             std::int64_t examples_seen) const {
  if (std::isinf(speed)) return repeated(step_time, steps);
  return later(
      repeated(step_time, steps),
      sending_time(static_cast<long double>(examples_seen) * layout.gradient_flops, speed));
}

}  // namespace starling
