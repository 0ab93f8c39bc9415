#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/data/dataset.h"
#include "sim/base/random.h"

namespace starling {

/// The labels that a device wants to learn: `all`, `own`, a list, or `{own_plus: N}`.
class Goal {
 public:
  Goal(const Node& given, const Dataset& data, const std::string& path);

  Labels labels(const std::vector<std::int64_t>& label_counts, RandomKey key) const;
  /// Empty if they depend on the device's examples.
  const Labels& fixed_labels() const { return fixed_; }

 private:
  Labels fixed_;
  int extra_ = 0;
};

}  // namespace starling
