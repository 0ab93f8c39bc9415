#pragma once

#include <vector>
#include "sim/base/time.h"

namespace starling {

/// A histogram of when contacts start. Its bins widen as time goes on, so that it stays small.
struct ContactTimes {
  Time bin = kSecond;
  std::vector<std::int64_t> counts;

  void add(Time start) {
    constexpr std::size_t kMostBins = 128;
    for (; start / bin >= static_cast<Time>(kMostBins); bin *= 2) {
      std::vector<std::int64_t> halved((counts.size() + 1) / 2);
      for (std::size_t i = 0; i < counts.size(); ++i) halved[i / 2] += counts[i];
      counts = std::move(halved);
    }
    if (start / bin >= std::ssize(counts)) counts.resize((start / bin) + 1);
    ++counts[start / bin];
  }
};

}  // namespace starling
