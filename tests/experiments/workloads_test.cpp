#include <gtest/gtest.h>

#include "tests/support/experiment.h"

// Whole studies on Fashion-MNIST. docs/validation.md says where the expected figures come from.
namespace starling::workloads_test {
namespace {

void expect_repeatable(const Experiment& experiment, const Assignments& assignments,
                       const Results& on_two) {
  EXPECT_TRUE(experiment.run(assignments, 1).numbers() == on_two.numbers());
  EXPECT_TRUE(experiment.run(assignments, 7).numbers() == on_two.numbers());
  EXPECT_EQ(experiment.dry_run(assignments).files.at("communication.csv"),
            on_two.files.at("communication.csv"));
}

TEST(Workloads, FedAvgReachesTheAccuracyOfOtherSimulators) {
  const auto experiment = Experiment::from_file(source_path("configs/fedavg.yaml"));
  const Results results = experiment->run({}, 2);
  EXPECT_GE(results.total("accuracy"), 0.795);
  EXPECT_LE(results.total("accuracy"), 0.83);
  EXPECT_EQ(results.total("steps"), 12'000);
  EXPECT_EQ(results.total("payload_bytes"), 318'736'000);
  expect_repeatable(*experiment, {}, results);
}

struct Reference {
  const char* strategy;
  double steps;
  double accuracy;
};
using Hyccups = testing::TestWithParam<Reference>;

Assignments on_hyccups(const std::string& strategy) {
  return {"strategy=" + strategy,
          "contacts={kind: trace, merge: false, when_busy: skip, hold: contact}",
          "contacts.path=" + sample_path("traces/hyccups_v4.csv"), "evaluate.every=null"};
}

TEST_P(Hyccups, MatchesTheOriginalSimulator) {
  STARLING_NEED_SAMPLES();
  const auto experiment = Experiment::from_file(source_path("configs/droppcl-trace.yaml"));
  const Results results = experiment->run(on_hyccups(GetParam().strategy), 2);
  EXPECT_EQ(results.total("contacts"), 5472);
  EXPECT_EQ(results.total("contacts_used"), 3655);
  EXPECT_NEAR(results.total("steps"), GetParam().steps, 0.01 * GetParam().steps);
  EXPECT_NEAR(results.total("accuracy"), GetParam().accuracy, 0.04);
}

INSTANTIATE_TEST_SUITE_P(, Hyccups,
                         testing::Values(Reference{"baseline", 1858, 0.387},
                                         Reference{"quantize", 1873, 0.414},
                                         Reference{"dropout", 4012, 0.462},
                                         Reference{"DROppCL", 5091, 0.504}),
                         [](const auto& test) { return test.param.strategy; });

TEST(LongWorkloads, DROppCLRepeatsOnHyccups) {
  STARLING_NEED_SAMPLES();
  const auto experiment = Experiment::from_file(source_path("configs/droppcl-trace.yaml"));
  expect_repeatable(*experiment, on_hyccups("DROppCL"), experiment->run(on_hyccups("DROppCL"), 2));
}

TEST(LongWorkloads, HalfPrecisionTrainsWithinTwoPointsOfFloat32) {
  const Table summary = Experiment(R"(
data: {name: fashion-mnist, partition: {kind: iid, examples: 12800}}
strategy: central
devices: {count: 1}
train: {batch_size: 64, schedule: {name: linear, length: 2}}
stop: {rounds: 2}
sweep: {train.optimizer: [adam, adamfp16, adamwfp16, ampadam, ampadamw]})")
                            .run({}, 2)
                            .table("summary");
  const std::vector<double> accuracy = summary.numbers("accuracy");
  EXPECT_GT(accuracy.front(), 0.8);
  for (const double half : accuracy) EXPECT_NEAR(half, accuracy.front(), 0.02);
}

TEST(Examples, EveryShippedConfigRuns) {
  int configs = 0;
  // Those in folders need Python first, or take long, and the tests in tests/python run them.
  for (const auto& entry : std::filesystem::directory_iterator(source_path("configs"))) {
    if (entry.path().extension() != ".yaml") continue;
    ++configs;
    const auto experiment = Experiment::from_file(entry.path());
    const bool reads_values =
        entry.path().stem() == "hetero-sizes" || entry.path().stem() == "selection";
    const Assignments brief =
        entry.path().stem() == "crowd"
            ? Assignments{"seed=0", "stop.time=1min"}
            : Assignments{"seed=0", "evaluate.examples=null", "evaluate.per_label=5"};
    const Table summary =
        (reads_values ? experiment->run(brief, 2) : experiment->dry_run(brief)).table("summary");
    EXPECT_EQ(summary.where("status", "ok").size(), summary.size()) << entry.path();
  }
  EXPECT_GE(configs, 3);
}

}  // namespace
}  // namespace starling::workloads_test
