#include "devices/profile.h"

#include <numeric>

namespace starling {

std::int64_t Profile::examples() const {
  return std::accumulate(label_counts.begin(), label_counts.end(), std::int64_t{0});
}

std::vector<double> Profile::to_fields() const {
  std::vector<double> fields{1.0 * size, 1.0 * power, 1.0 * max_bits,
                             static_cast<double>(step_time)};
  for (const std::int64_t count : label_counts) fields.push_back(static_cast<double>(count));
  return fields;
}

Profile Profile::from_fields(const std::vector<double>& fields) {
  return {.size = static_cast<int>(fields.at(0)),
          .power = static_cast<int>(fields.at(1)),
          .max_bits = static_cast<int>(fields.at(2)),
          .step_time = static_cast<Time>(fields.at(3)),
          .label_counts = {fields.begin() + 4, fields.end()}};
}

}  // namespace starling
