#include "sim/dataflow/distributed/forecast.h"

#include <gtest/gtest.h>

namespace starling::forecast_test {
namespace {

constexpr DeviceId kServer = 8;
constexpr std::int64_t kMegabit = 125'000;

/// One round: eight clients of a second each, whose models of a megabit the server adds up in no
/// time. The control plane takes `control` seconds before that.
OpHistory one_round(double control) {
  OpHistory history;
  OpWindow& window = history.window;
  const auto add = [&](DeviceId device, double seconds, std::initializer_list<int> inputs) {
    const auto place = static_cast<int>(window.ops.size());
    window.ops.push_back({device, seconds, false, inputs, place, place + 1});
    window.values.push_back({kMegabit, place});
    return place;
  };
  add(kServer, 0, {});
  for (DeviceId client = 0; client < kServer; ++client) add(client, 1, {0});
  int sum = 1;
  for (int client = 2; client <= kServer; ++client) sum = add(kServer, 0, {sum, client});
  history.spells = {{control, sum + 1, sum}, {0, sum + 1}};
  return history;
}

std::pair<double, std::string> outcome(const OpHistory& history, const Cluster& cluster) {
  const Forecast made =
      forecast(history, cluster, {kServer, {0, 1, 2, 3, 4, 5, 6, 7}}, 100 * kMegabit);
  return {made.seconds, std::string(made.bound)};
}

using Outcome = std::pair<double, std::string>;

TEST(Forecast, CoresHelpUntilEachClientHasOne) {
  EXPECT_EQ(outcome(one_round(0.5), {1, 1}), Outcome(8.5, "cores"));
  EXPECT_EQ(outcome(one_round(0.5), {1, 3}), Outcome(3.5, "cores"));
  EXPECT_EQ(outcome(one_round(0.5), {1, 64}), Outcome(1.5, "dependencies"));
  EXPECT_EQ(outcome(one_round(5), {1, 64}), Outcome(6, "control plane"));
}

TEST(Forecast, ASecondRankWaitsForTheModel) {
  // At 1 Mbps it starts a second late. The sum reaches it just as its four clients are done.
  EXPECT_EQ(outcome(one_round(0), {2, 1, 1e6}), Outcome(5, "cores"));
  // At an eighth of that, the sum can leave only once the model has.
  EXPECT_EQ(outcome(one_round(0), {2, 1, 125e3}), Outcome(16, "bandwidth"));
}

TEST(Forecast, APartOfARunStandsForTheWhole) {
  OpHistory history = one_round(0);
  history.share_of_run = 0.25;
  EXPECT_EQ(outcome(history, {1, 2}).first, 16);
}

}  // namespace
}  // namespace starling::forecast_test
