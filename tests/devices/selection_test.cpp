#include "devices/api.h"
#include "devices/testing/fake_host.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling::selection_test {
namespace {

const std::string kFourSizes = R"(
data: {name: synthetic, features: 2, classes: 2, examples: 200, test_examples: 10}
model: logistic
train: {batch_size: full}
devices:
  - {count: 1, partition: {kind: labels, examples: 2}}
  - {count: 1, partition: {kind: labels, examples: 4}}
  - {count: 1, partition: {kind: labels, examples: 10}}
  - {count: 1, partition: {kind: labels, examples: 40}}
stop: {rounds: 1600}
)";

/// The share of the rounds that each client was in. Its standard error is 0.0125 at most.
std::vector<double> shares_under(const std::string& strategy) {
  std::vector<double> steps = Experiment(kFourSizes)
                                  .dry_run({"strategy=" + strategy})
                                  .table("devices")
                                  .where("round", "1600")
                                  .numbers("steps");
  steps.pop_back();
  for (double& share : steps) share /= 1600;
  return steps;
}

TEST(Selection, ChancesAreAsDefined) {
  EXPECT_LT(largest_difference(shares_under("{name: fedavg, selection: poisson, fraction: 0.35}"),
                               std::vector(4, 0.35)),
            0.05);
  const std::vector<double> by_examples =
      shares_under("{name: fedavg, selection: by-examples, clients_per_round: 2}");
  EXPECT_LT(largest_difference(by_examples, {0.125, 0.25, 0.625, 1}), 0.05);
  EXPECT_DOUBLE_EQ(by_examples[0] + by_examples[1] + by_examples[2], 1);
}

TEST(Selection, PoissonRoundsDifferInSize) {
  const std::vector<double> steps =
      Experiment(kFourSizes)
          .dry_run({"strategy={name: fedavg, selection: poisson, clients_per_round: 2}",
                    "stop.rounds=200", "evaluate.every_rounds=1"})
          .table("accuracy")
          .numbers("steps");
  std::set<double> sizes;
  for (std::size_t round = 1; round < steps.size(); ++round)
    sizes.insert(steps[round] - steps[round - 1]);
  EXPECT_EQ(sizes, (std::set<double>{0, 1, 2, 3, 4}));
}

/// Runs FedAvg with a selector on clients 1 to 6, whose loss is their id, and gives those that
/// trained in each round.
std::vector<std::set<DeviceId>> chosen_by(FakeHost& host, const std::string& selector, int rounds) {
  host.peers = {1, 2, 3, 4, 5, 6};
  std::vector<std::set<DeviceId>> chosen(rounds);
  host.answer = [&](DeviceId client, const Message& message) {
    if (message.as<LossRequest>()) return host.message(LossReport{host.number(client)});
    chosen.at(message.expect<TrainingRequest>().round).insert(client);
    Message upload = host.message(TrainingResult{1, 1, {host.weights({0, 0, 0})}});
    upload.lazy_fields.push_back(host.number(client));
    return upload;
  };
  const StrategyRegistry strategies = builtin_strategies();
  host.run_rounds(*host.make_server(strategies, "fedavg",
                                    {{"clients_per_round", "3"}, {"selection", selector}}),
                  rounds);
  return chosen;
}

TEST(Selection, PowerOfChoiceAsksTwiceAsManyAndTakesTheHighestLosses) {
  FakeHost host;
  EXPECT_EQ(chosen_by(host, "power-of-choice", 2), std::vector(2, std::set<DeviceId>{4, 5, 6}));
  EXPECT_EQ(host.sent.size(), 2 * (6 + 3));
}

TEST(Selection, OortTriesEveryClientAndThenFavoursHighLosses) {
  FakeHost host;
  const std::vector<std::set<DeviceId>> chosen = chosen_by(host, "oort", 6);
  std::set<DeviceId> tried;
  for (int round = 0; round < 4; ++round) tried.insert(chosen[round].begin(), chosen[round].end());
  EXPECT_EQ(tried.size(), 6);
  EXPECT_TRUE(chosen.back().contains(6) && chosen.back().contains(5) && !chosen.back().contains(1));
}

TEST(Selection, IsRefusedWhereItMeansNothing) {
  Experiment experiment(kFourSizes);
  for (const auto& [strategy, cause] : std::map<std::string, std::string>{
           {"{name: fedbuff, selection: poisson}", "one by one"},
           {"{name: fedavg, selection: poisson, clients_per_round: 2, over_selection: 0.3}",
            "fixed size"},
           {"{name: by-loss, selection: oort}", "its own way"},
           {"{name: fedavg, selection: ort}", "did you mean"}}) {
    EXPECT_TRUE(refuses([&] { experiment.plan({"strategy=" + strategy}); }, {cause})) << strategy;
  }
  EXPECT_TRUE(refuses([&] { experiment.dry_run({"strategy={name: fedavg, selection: oort}"}); },
                      {"oort", "cannot run dry"}));
}

}  // namespace
}  // namespace starling::selection_test
