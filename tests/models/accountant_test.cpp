#include "models/privacy/accountant.h"

#include <cmath>

#include "tests/support/assertions.h"

namespace starling::accountant_test {
namespace {

using enum Accounting::Method;

double epsilon(Accounting::Method method, double share, double noise, std::int64_t sums,
               double delta) {
  return Accountant({method, delta}, noise).epsilon({share, sums});
}

TEST(Accountant, GivesTheFiguresOfGooglesDpAccounting) {
  EXPECT_NEAR(epsilon(kRenyi, 0.04, 1.5, 2250, 1e-5) / 7.329, 1, 0.01);
  EXPECT_NEAR(epsilon(kLossDistribution, 0.04, 1.5, 2250, 1e-5) / 6.769, 1, 0.01);
  EXPECT_NEAR(epsilon(kRenyi, 1, 4.530877117, 1, 1e-6), 1, 0.01);
  EXPECT_NEAR(epsilon(kLossDistribution, 1, 4.530877117, 1, 1e-6) / 0.927, 1, 0.01);
  EXPECT_NEAR(epsilon(kLossDistribution, 0.2, 0.5, 3, 0.15594), 1, 0.01);
}

/// Without sampling the true ε is known, and the grid may only err above it.
TEST(Accountant, TheGridNeverUnderstates) {
  for (const double noise : {0.3, 1.0, 20.0}) {
    for (const std::int64_t sums : {1, 40, 5000}) {
      const double exact = epsilon(kLossDistribution, 1, noise, sums, 1e-6);
      const double on_the_grid = epsilon(kLossDistribution, 1 - 1e-12, noise, sums, 1e-6);
      EXPECT_GE(on_the_grid, exact * (1 - 1e-7)) << noise << " " << sums;
      EXPECT_LE(on_the_grid, exact * 1.005) << noise << " " << sums;
      EXPECT_GT(epsilon(kRenyi, 1, noise, sums, 1e-6), exact);
    }
  }
}

TEST(Accountant, NothingIsSpentAtFirstAndAllWithoutNoise) {
  EXPECT_EQ(epsilon(kLossDistribution, 0.1, 1, 0, 1e-5), 0);
  EXPECT_TRUE(std::isinf(epsilon(kRenyi, 0.1, 0, 1, 1e-5)));
}

TEST(Accountant, CalibratesToTheDeviceThatRevealsMost) {
  const std::set<NoisySums> all{{0.01, 9000}, {0.1, 200}, {0.1, 50}, {0.5, 4}};
  for (const Accounting::Method method : {kRenyi, kLossDistribution}) {
    const double noise = calibrate_noise({method, 1e-5}, all, 2);
    double largest = 0;
    for (const NoisySums& sums : all)
      largest = std::max(largest, epsilon(method, sums.share, noise, sums.count, 1e-5));
    EXPECT_LE(largest, 2);
    EXPECT_GT(largest, 1.999);
  }
  EXPECT_TRUE(throws([&] { calibrate_noise({kRenyi, 1e-5}, all, 1e-4); }, {"no noise"}));
}

TEST(PoissonSample, TakesEachExampleByItsOwnDraw) {
  const ExampleIds examples{10, 11, 12, 13, 14, 15};
  std::map<ExampleId, int> taken;
  int empty = 0;
  constexpr int kDraws = 20'000;
  for (int draw = 0; draw < kDraws; ++draw) {
    const ExampleIds sample =
        poisson_sample({.share = 0.25, .key = subkey(0, draw), .first = 1, .end = 5}, examples);
    for (const ExampleId example : sample) ++taken[example];
    empty += sample.empty() ? 1 : 0;
  }
  ASSERT_EQ(taken.size(), 4);
  // The bands are about four standard errors.
  for (const ExampleId example : {11, 12, 13, 14})
    EXPECT_NEAR(1.0 * taken[example] / kDraws, 0.25, 0.013);
  EXPECT_NEAR(1.0 * empty / kDraws, std::pow(0.75, 4), 0.014);
}

}  // namespace
}  // namespace starling::accountant_test
