#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling::hierarchy_test {
namespace {

/// A model of 6 numbers travels in a message of 64 bytes, either way.
const std::string kTwoEdges = R"(
data: {name: synthetic, features: 2, classes: 2, examples: 60, test_examples: 10}
model: logistic
train: {batch_size: full}
strategy: {name: hierarchical, edges: 2, edge_rounds: 3}
devices: {count: 5, step_time: 1s}
network: {bandwidth: 512bps, latency: 0.5s, backhaul: {bandwidth: 128bps, latency: 2s}}
stop: {rounds: 2}
output: {transfers: true}
)";

TEST(Hierarchy, EachTierHasItsOwnLinksAndItsOwnCount) {
  const Results results = Experiment(kTwoEdges).dry_run();
  EXPECT_EQ(results.total("time_s"), 2 * ((4 + 2) + (3 * (1.5 + 1 + 1.5)) + (4 + 2)));
  EXPECT_EQ(results.total("backhaul_bytes"), 2 * 2 * 2 * 64);
  EXPECT_EQ(results.total("client_tier_bytes"), 2 * 3 * 5 * 2 * 64);
  EXPECT_EQ(results.table("communication").number("backhaul_bytes"),
            results.total("backhaul_bytes"));
  EXPECT_EQ(results.table("transfers").where("to", "2").cell("from"), "server-0");
  EXPECT_EQ(results.table("transfers").where("to", "3").cell("from"), "server-1");
}

TEST(Hierarchy, EdgesAndTheCloudHaveTheirOwnLimits) {
  const Experiment experiment(kTwoEdges);
  const auto seconds = [&](const std::string& server) {
    return experiment.dry_run({"stop.rounds=1", "strategy.edge_rounds=1", server}).total("time_s");
  };
  // The first edge shares its uplink among three clients, and its report is held by the backhaul.
  EXPECT_EQ(seconds("server.edge={uplink: 768bps}"), 6 + (2.5 + 1 + 1.5) + 6);
  EXPECT_EQ(seconds("server={uplink: 128bps, edge: {uplink: unlimited}}"), 10 + 4 + 6);
}

TEST(Hierarchy, TheClientsOfARoundAreSharedOutAmongTheEdges) {
  Experiment experiment(kTwoEdges);
  EXPECT_EQ(experiment.dry_run({"strategy.clients_per_round=3"}).total("steps"), 2 * 3 * 3);
  EXPECT_TRUE(refuses([&] { experiment.plan({"strategy.clients_per_round=1"}); },
                      {"strategy.edges", "1 clients"}));
}

TEST(Hierarchy, AnEdgeWhoseClientsAreGoneHoldsUpNobody) {
  const Experiment experiment(kTwoEdges);
  const auto rounds_with = [&](const std::string& battery) {
    return experiment
        .dry_run({"devices=[{count: 3, step_time: 1s, compute_watts: 1W, battery: 2J}, {count: 2, "
                  "step_time: 1s, compute_watts: 1W, battery: " +
                      battery + "}]",
                  "availability={kind: on-off, mean_on: 20s, mean_off: 20s}", "stop.rounds=40"})
        .total("rounds");
  };
  EXPECT_EQ(rounds_with("unlimited"), 40);
  EXPECT_LT(rounds_with("5J"), 40);
}

TEST(ExponentialGraph, EachRoundSendsOneWayOverTheNextDistance) {
  Experiment experiment(
      "data: synthetic\nmodel: logistic\ndevices: {count: 5}\noutput: {transfers: true}");
  const Assignments pushing{"strategy=push-sum", "contacts=exponential", "stop.rounds=4"};
  const Table transfers = experiment.dry_run(pushing).table("transfers");
  EXPECT_EQ(transfers.size(), 4 * 5);
  EXPECT_EQ(transfers.where("from", "3").cells("to"),
            (std::vector<std::string>{"4", "0", "2", "4"}));
  EXPECT_TRUE(
      refuses([&] { experiment.plan({"strategy=d-psgd", "contacts=exponential"}); }, {"one-way"}));
}

}  // namespace
}  // namespace starling::hierarchy_test
