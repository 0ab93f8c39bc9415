#include "models/privacy/accountant.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

// What privacy and secure aggregation count, charge and refuse. Dry runs show all of that.
namespace starling::privacy_rules_test {
namespace {

const std::string kPrivateClients = R"(
data: {name: synthetic, features: 4, classes: 3, examples: 800, test_examples: 30}
model: logistic
train: {batch_size: 10}
strategy: {name: fedavg, fraction: 0.25, selection: poisson}
privacy: {level: client, clip: 1, noise: 1.5}
devices: {count: 20, step_time: 1s}
stop: {rounds: 12}
output: {transfers: true}
)";

double epsilon_of(double share, std::int64_t sums, double noise = 1.5) {
  return Accountant({.delta = 1e-5}, noise).epsilon({share, sums});
}

TEST(PrivacyForClients, OnlyUndisturbedPoissonSamplingAmplifies) {
  const Experiment experiment(kPrivateClients);
  const Table spent = experiment.dry_run({"evaluate.every_rounds=6"}).table("accuracy");
  EXPECT_EQ(spent.numbers("epsilon"),
            (std::vector{0.0, epsilon_of(0.25, 6), epsilon_of(0.25, 12)}));
  for (const Assignments& disturbed :
       std::vector<Assignments>{{"strategy.selection=uniform"},
                                {"strategy.selection=uniform", "strategy.over_selection=0.5"},
                                {"strategy.selection=by-examples"},
                                {"strategy.deadline=1h"},
                                {"strategy.secure_aggregation=true"},
                                {"network.loss=0.01"},
                                {"devices.compute_watts=1W", "devices.battery=900J"},
                                {"availability={kind: on-off, mean_on: 1h, mean_off: 1s}"}}) {
    EXPECT_EQ(experiment.dry_run(disturbed).total("epsilon"), epsilon_of(1, 12))
        << disturbed.back();
  }
}

TEST(PrivacyForExamples, CountsTheStepsThatEachDeviceReallyTook) {
  const Results results = Experiment(kPrivateClients).dry_run({"privacy.level=example"});
  const double most_steps = std::ranges::max(results.table("devices").numbers("steps"));
  EXPECT_LT(most_steps, 12 * 4);
  EXPECT_EQ(results.total("epsilon"), epsilon_of(0.25, std::llround(most_steps)));
}

TEST(PrivacyForExamples, CountsGradientsThatAreComputedForOthers) {
  const Results results =
      Experiment(kPrivateClients)
          .dry_run({"privacy.level=example", "strategy={name: no dropout, exchanges: 3}",
                    "contacts=ring", "devices.count=2", "stop.rounds=5"});
  EXPECT_EQ(results.total("epsilon"), epsilon_of(10.0 / 400, 15));
}

TEST(Privacy, NoiseIsCalibratedToWhatTheRunDoes) {
  const Experiment experiment(kPrivateClients);
  for (const Assignments& run : std::vector<Assignments>{
           {},
           {"stop={time: 30s}"},
           {"privacy.level=example", "data.partition={kind: quantity, alpha: 5, min_examples: 12}"},
           {"privacy.level=example", "strategy=gossip", "contacts={kind: random-pairs, every: 5s}",
            "stop={time: 99s}"}}) {
    Assignments assignments{"privacy={level: client, clip: 1, epsilon: 3}"};
    assignments.insert(assignments.end(), run.begin(), run.end());
    const Results results = experiment.dry_run(assignments);
    EXPECT_LE(results.total("epsilon"), 3);
    EXPECT_GT(results.total("epsilon"), 2.999);
    if (run.empty()) {
      EXPECT_EQ(results.total("epsilon"), epsilon_of(0.25, 12, results.total("noise_multiplier")));
    }
  }
}

TEST(Privacy, IsRefusedWhereItWouldNotHold) {
  Experiment experiment(kPrivateClients);
  const std::string norm = "model={name: layers, layers: [{dense: 4}, batch_norm, relu]}";
  const std::string examples = "privacy.level=example";
  const std::string personal = "data.local_test=0.25";
  for (const auto& [assignments, cause] : std::vector<std::pair<Assignments, std::string>>{
           {{"strategy=scaffold"}, "only the mean"},
           {{"strategy=fednova"}, "only the mean"},
           {{"strategy=fedasync"}, "only the mean"},
           {{"strategy=hierarchical"}, "one server"},
           {{"strategy=d-psgd", "contacts=ring"}, "one server"},
           {{"strategy.aggregator=median"}, "single changes"},
           {{"strategy.selection=oort"}, "losses that have no noise"},
           {{"strategy.selection=power-of-choice", examples}, "losses that have no noise"},
           {{norm}, "running statistics"},
           {{norm, examples}, "GroupNorm"},
           {{"strategy=pfedme", examples, personal}, "share one minibatch"},
           {{"strategy={name: per-fedavg, variant: hessian-free}", examples, personal},
            "one minibatch"},
           {{"strategy=opportunistic", "contacts=ring", examples}, "labels"},
           {{"runtime.dtype=bfloat16"}, "float32"},
           {{"model={name: logistic, pretrain: {examples: 10}}"}, "pretrain"},
           {{"privacy.epsilon=1"}, "give one"},
           {{"privacy.noise=null"}, "privacy.noise is missing"},
           {{"privacy.noise=null", "privacy.epsilon=1e-4", "privacy.accountant=rdp"},
            "privacy.epsilon must be above"},
           {{"privacy.delta=1e-12"}, "rdp"}}) {
    EXPECT_TRUE(refuses([&] { experiment.plan(assignments); }, {cause})) << assignments.front();
  }
  EXPECT_EQ(experiment.plan({norm, "strategy=fedbn", personal}).world.privacy.level,
            Privacy::Level::kClient);
}

TEST(PrivacyForExamples, StopsAPlugInThatMeasuresALoss) {
  Experiment experiment(kPrivateClients);
  Strategy undeclared = *experiment.catalog.strategies.choose(Node::string("by-loss"), "").maker;
  undeclared.reads_values = nullptr;
  experiment.catalog.strategies.add(
      {.name = "undeclared",
       .parameters = experiment.catalog.strategies.find("by-loss")->parameters},
      undeclared);
  const Results results = experiment.dry_run(
      {"strategy={name: undeclared, clients_per_round: 2}", "privacy.level=example"});
  EXPECT_TRUE(says(results.table("summary").cell("error"), {"loss_report", "private examples"}));
}

const Assignments kSecure{"privacy=null", "stop.rounds=1", "network.latency=1s",
                          "strategy={name: fedavg, clients_per_round: 7, secure_aggregation: "
                          "{neighbours: 4, threshold: 3}}"};

Assignments secure_with(const Assignments& more) {
  Assignments all = kSecure;
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

TEST(SecureAggregation, TakesFourExchangesOfTheKnownLengths) {
  const Results results = Experiment(kPrivateClients).dry_run(kSecure);
  constexpr int kHeaders = 24;
  constexpr int kField = 8;
  const std::map<std::string, double> lengths{
      {"key_request", 12 + kField},
      {"public_keys", kHeaders + 430},
      {"neighbours_keys", kHeaders + (2 * kField) + (5 * 430)},
      {"sealed_shares", kHeaders + (4 * 612)},
      {"global_model", kHeaders + (8 * kField) + (15 * 4) + 12 + (4 * 612)},
      {"update", kHeaders + (2 * kField) + (15 * 4)},
      {"unmasking_request", 12 + (6 * kField)},
      {"opened_shares", kHeaders + (5 * 52)}};
  for (const auto& [kind, length] : lengths)
    EXPECT_EQ(results.table("transfers").where("kind", kind).numbers("bytes"),
              std::vector(7, length))
        << kind;
  EXPECT_EQ(results.total("messages"), 8 * 7);
  EXPECT_EQ(results.total("time_s"), 8 + 4);
}

TEST(SecureAggregation, EachDropOutCostsItsNeighboursAShareOfItsKey) {
  const Results results =
      Experiment(kPrivateClients)
          .dry_run(secure_with({"devices=[{count: 6, step_time: 1s}, {count: 1, step_time: 1h}]",
                                "strategy.deadline=1min"}));
  const Table shares = results.table("transfers").where("kind", "opened_shares");
  EXPECT_EQ(shares.size(), 6);
  EXPECT_EQ(shares.sum("bytes"), (6 * (24 + (5 * 52))) + (4 * (324 - 52)));
  EXPECT_EQ(results.total("time_s"), 4 + 60 + 2);
  EXPECT_EQ(results.table("choices").where("event", "failed").size(), 0);
}

TEST(SecureAggregation, IsRefusedWhereTheServerMustSeeSingleUploads) {
  Experiment experiment(kPrivateClients);
  for (const auto& [assignment, cause] : std::map<std::string, std::string>{
           {"strategy.aggregator=krum", "single changes"},
           {"strategy.name=scaffold", "only the mean"},
           {"strategy.uplink=top-k", "no uplink codec"},
           {"strategy.clients_per_round=1", "at least 2"},
           {"strategy.clients_per_round=2", "every round would fail"},
           {"strategy.secure_aggregation.threshold=6", "5 shares"},
           {"strategy.secure_aggregation.neighbors=3", "neighbours"}}) {
    EXPECT_TRUE(refuses([&] { experiment.plan(secure_with({assignment})); }, {cause}))
        << assignment;
  }
}

}  // namespace
}  // namespace starling::privacy_rules_test
