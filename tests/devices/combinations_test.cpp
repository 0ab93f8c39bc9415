#include <cmath>
#include <numeric>

#include "models/codecs/compression.h"
#include "models/ops/aggregation.h"
#include "models/scoring/scores.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/bench.h"
#include "tests/support/script.h"
#include "tests/support/worlds/agreement.h"

// Features that must stay right when they meet.
namespace starling::combinations_test {
namespace {

const std::string kFederation = R"(
data: {name: synthetic, features: 3, classes: 4, examples: 200, test_examples: 40, partition: {kind: labels, labels: 2, examples: 6}}
model: logistic
train: {lr: 0.1, l2: 0.1, batch_size: full}
strategy: fedavg
devices: {count: 3}
network: {precision: float64}
runtime: {dtype: float64}
stop: {rounds: 4}
)";

TEST(Statistics, MoveAsFedAvgsDoWhateverTheServersRule) {
  Experiment experiment(kFederation);
  const auto statistics = [&](const std::string& strategy) {
    const std::vector<double> all = experiment.trained(
        "server", {"model={name: layers, layers: [batch_norm]}", "strategy=" + strategy});
    return std::vector(all.end() - 6, all.end());
  };
  const std::vector<double> averaged = statistics("fedavg");
  for (const char* strategy : {"{name: fedavgm, server_lr: 3}", "fedadam", "fedyogi", "fednova",
                               "{name: scaffold, server_lr: 3}"})
    EXPECT_LT(largest_difference(statistics(strategy), averaged), kExact) << strategy;
}

TEST(ErrorFeedback, AnUploadThatIsLostLeavesNoTrace) {
  Experiment experiment(kFederation);
  Assignments lossy{"devices.count=1", "output.transfers=true",
                    "strategy.uplink={name: top-k, share: 0.2, error_feedback: true}"};
  Assignments steady = lossy;
  lossy.insert(lossy.end(), {"network.loss=0.3", "stop.rounds=20"});
  const Table uploads = experiment.dry_run(lossy).table("transfers").where("kind", "update");
  const std::size_t accepted = uploads.where("outcome", "delivered").size();
  ASSERT_LT(accepted, uploads.size());
  steady.push_back(text("stop.rounds={}", accepted));
  EXPECT_EQ(experiment.trained("server", lossy), experiment.trained("server", steady));
}

TEST(ErrorFeedback, MakesAnUnbiasedCodecAContraction) {
  EXPECT_DOUBLE_EQ(codec_table().at(Codec::kQsgd).contraction(1000, {Codec::kQsgd, 2, 400}),
                   1.0 / 21);
  EXPECT_DOUBLE_EQ(codec_table().at(Codec::kQsgd).contraction(7, {Codec::kQsgd, 4, 512}), 7.0 / 8);

  const Experiment experiment(kFederation);
  for (const char* codec : {"qsgd, bits: 2", "uniform, bits: 1"}) {
    const Results results = experiment.run(
        {"data.features=100", "stop.rounds=300", "train.lr=0.01", "evaluate.every_rounds=300",
         text("sweep.strategy.uplink=[float64, {{name: {}, error_feedback: true}}]", codec)});
    const std::vector<double> losses = results.table("summary").numbers("loss");
    EXPECT_NEAR(losses[1], losses[0], 0.05 * losses[0]) << codec;
  }
}

TEST(Scaffold, MinimisesTheLossOverAllExamplesThoughUploadsAreTurnedAway) {
  Experiment experiment(kFederation);
  const std::string unequal = "data.partition={kind: dirichlet, alpha: 0.3, min_examples: 2}";
  const std::vector<double> optimum =
      experiment.trained("server", {unequal, "strategy=central", "train.l2=1", "stop.rounds=300"});
  EXPECT_LT(
      largest_difference(
          experiment.trained(
              "server", {unequal, "train.l2=1", "train.epochs=3", "stop.rounds=600",
                         "network.loss=0.2", "devices.step_time=1s",
                         "strategy={name: scaffold, clients_per_round: 1, over_selection: 1}"}),
          optimum),
      1e-6);
}

TEST(RobustAggregators, OutvoteAMinorityThatHasDiverged) {
  Experiment experiment(kFederation);
  const auto with_broken = [](int broken, const std::string& aggregator) {
    return Assignments{
        text("devices=[{{count: 3}}, {{count: {}, train: {{lr: 1e300, epochs: 3}}}}]", broken),
        "strategy.aggregator=" + aggregator};
  };
  for (const std::string aggregator : {"median", "trimmed-mean", "krum"}) {
    EXPECT_LT(
        largest_difference(experiment.trained("server", with_broken(2, aggregator)),
                           experiment.trained("server", {"strategy.aggregator=" + aggregator})),
        kExact);
    expect_agreement(with_broken(2, aggregator), kExact, kFederation);
    const Table outvoted = experiment.run(with_broken(3, aggregator)).table("summary");
    EXPECT_EQ(outvoted.cell("status"), "diverged");
    EXPECT_TRUE(says(outvoted.cell("error"), {"its weights became infinite"}));
  }
  EXPECT_EQ(experiment.run(with_broken(1, "mean")).table("summary").cell("status"), "diverged");
}

TEST(Scores, AGroupsFalsePositivesComeFromAllLabels) {
  const Labels truth{0, 0, 1, 1, 1, 2};
  const Predictions predictions{{0, 1, 0, 0, 1, 2}, {0, 0, 0, 0, 0, 0}};
  EXPECT_DOUBLE_EQ(score(truth, predictions, {0}, 3, OtherLabels::kNegatives).f1, 2.0 / 5);
  EXPECT_DOUBLE_EQ(score(truth, predictions, {0}, 3).f1, 2.0 / 3);

  const Results results =
      Experiment(kFederation).run({"evaluate.groups={a: [0], b: [1], c: [2], d: [3]}"});
  EXPECT_NEAR(results.table("groups").where("round", "4").sum("f1") / 4, results.total("f1"),
              kExact);
}

TEST(Scores, TheHeadlineOfEvaluatedClientsLeavesOutTheServer) {
  Experiment experiment(kFederation);
  Strategy scored = *experiment.catalog.strategies.choose(Node::string("fedavg"), "").maker;
  scored.is_evaluated = true;
  experiment.catalog.strategies.add(
      {.name = "scored", .parameters = experiment.catalog.strategies.find("fedavg")->parameters},
      scored);
  const Results results = experiment.run({"strategy=scored"});
  const std::vector<double> losses = results.table("devices").where("round", "4").numbers("loss");
  ASSERT_NE(losses.at(3), losses.at(0));
  EXPECT_NEAR(results.total("loss"), (losses[0] + losses[1] + losses[2]) / 3, kExact);
}

TEST(Noise, OfFullPrecisionRefinesTheUsualDraws) {
  Bench bench(kFederation, {"model=2nn"});
  const Weights zeros = 0 * bench.initial(10);
  const std::vector<double> fine = read_numbers(add_full_precision_noise(zeros, 1, 7));
  const double gap = largest_difference(fine, read_numbers(add_noise(zeros, 1, 7)));
  EXPECT_GT(gap, 0);
  EXPECT_LT(gap, 0.01);
  const auto count = static_cast<double>(fine.size());
  EXPECT_NEAR(std::inner_product(fine.begin(), fine.end(), fine.begin(), 0.0) / count, 1,
              4 * std::sqrt(2 / count));
}

TEST(Batches, AreTheSameHoweverOftenTheRunIsEvaluated) {
  Experiment experiment(R"(
data: {name: synthetic, examples: 800, test_examples: 20}
strategy: gossip
devices: {count: 8, size: 2, step_time: {lognormal: [1s, 0.5]}}
contacts: {kind: random-pairs, every: 10s}
runtime: {batch: true}
stop: {time: 2min}
)");
  EXPECT_EQ(experiment.trained("3", {"evaluate.every=1s"}), experiment.trained("3"));
}

}  // namespace
}  // namespace starling::combinations_test
