#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "models/spec/architecture.h"

namespace starling {

/// The powers of the last 30 peers.
class PowerHistory {
 public:
  static constexpr std::size_t kLength = 30;

  void record(int power) {
    if (is_full()) powers_.erase(powers_.begin());
    powers_.push_back(power);
  }

  bool is_full() const { return powers_.size() == kLength; }

  /// The smallest size d from `lowest` up that appears more than P(own)/P(d) times, where P counts
  /// parameters: such peers together train more than one whole model. Failing that, the largest.
  int common_size(const Architecture& architecture, int own_size, int lowest) const {
    for (int size = lowest; size < architecture.largest_size(); ++size) {
      const std::int64_t trained = std::ranges::count(powers_, size) * architecture.at(size).count;
      if (trained > architecture.at(own_size).count) return size;
    }
    return architecture.largest_size();
  }

 private:
  std::vector<int> powers_;
};

}  // namespace starling
