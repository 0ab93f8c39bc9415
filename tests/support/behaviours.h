#pragma once

#include <gtest/gtest.h>
#include <functional>
#include <map>
#include <set>
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"
#include "tests/support/script.h"

namespace starling {

/// For each value of `strategy`, the weights that the oracle gives for it.
using Expectations = std::map<std::string, std::function<oracle::Vector(const Plan&)>>;

/// Each strategy must give its own weights, and no two but `twins` may have the same, so that one
/// which behaved like any other would fail.
inline void expect_weights(const std::string& world, const std::string& device,
                           const Expectations& expectations,
                           const std::set<std::string>& twins = {}) {
  Experiment experiment(world, Experiment::kSharedKeys);
  std::map<std::string, oracle::Vector> earlier;
  for (const auto& [strategy, expect] : expectations) {
    const Assignments chosen{"strategy=" + strategy};
    const oracle::Vector weights = expect(experiment.plan(chosen));
    EXPECT_LT(largest_difference(experiment.trained(device, chosen), weights), kExact) << strategy;
    if (twins.contains(strategy)) continue;
    for (const auto& [other, theirs] : earlier)
      EXPECT_GT(largest_difference(weights, theirs), 1000 * kExact) << strategy << " and " << other;
    earlier[strategy] = weights;
  }
}

}  // namespace starling
