#include "sim/base/random.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

namespace starling::random_test {
namespace {

constexpr int kDraws = 100'000;

TEST(Random, IsSplitMix64) {
  Random random(0);
  EXPECT_EQ(random.bits(), 0xe220a8397b1dcdafU);
  EXPECT_EQ(random.bits(), 0x6e789e6aa1b965f4U);
}

TEST(Random, EveryPartOfAKeyMatters) {
  const std::set keys{random_key(0, "a", 0, 0), random_key(1, "a", 0, 0), random_key(0, "b", 0, 0),
                      random_key(0, "a", 1, 0), random_key(0, "a", 0, 1)};
  EXPECT_EQ(keys.size(), 5);
}

TEST(Random, NormalHasUnitVariance) {
  Random random(1);
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < kDraws; ++i) {
    const double x = random.normal();
    sum += x;
    squares += x * x;
  }
  EXPECT_NEAR(sum / kDraws, 0, 0.015);
  EXPECT_NEAR(squares / kDraws, 1, 0.02);
}

TEST(Random, PowerLawFollowsItsDistribution) {
  Random random(2);
  double below_twenty = 0;
  for (int i = 0; i < kDraws; ++i) {
    const double x = random.power_law(1, 10, 100);
    ASSERT_TRUE(x >= 10 && x <= 100);
    below_twenty += x < 20 ? 1 : 0;
  }
  EXPECT_NEAR(below_twenty / kDraws, (0.1 - 0.05) / (0.1 - 0.01), 0.007);
}

TEST(Random, SamplesAndShufflesAreUniform) {
  Random random(3);
  std::map<std::vector<int>, double> samples;
  std::map<std::vector<int>, double> orders;
  for (int i = 0; i < kDraws; ++i) {
    ++samples[random.sample(4, 2)];
    std::vector order{0, 1, 2};
    random.shuffle(order);
    ++orders[order];
  }
  EXPECT_EQ(samples.size(), 12);
  EXPECT_EQ(orders.size(), 6);
  for (const auto& [sample, count] : samples) EXPECT_NEAR(count / kDraws, 1.0 / 12, 0.005);
  for (const auto& [order, count] : orders) EXPECT_NEAR(count / kDraws, 1.0 / 6, 0.005);
}

}  // namespace
}  // namespace starling::random_test
