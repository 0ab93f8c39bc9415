#include <gtest/gtest.h>

#include "sim/text/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"
#include "tests/support/stand_in_device.h"

namespace starling {
namespace {

const std::string kConfig = R"(
data: {name: synthetic, features: 5, classes: 3, examples: 1200, test_examples: 12, partition: {kind: labels, labels: 2, examples: 6}}
model: {name: layers, layers: [{dense: 6}, relu], sizes: 3}
train: {lr: 0.05, batch_size: 4, l2: 0.01}
strategy: fedavg
devices: {count: 4, power: {cycle: [3, 1]}, max_bits: {cycle: [64, 64, 16]}}
contacts: ring
stop: {rounds: 2}
runtime: {dtype: float64}
output: {models: true}
)";

/// On the stand-in, batched on the CPU, and serial on the CPU.
void expect_agreement(const Assignments& assignments, double tolerance = 1e-9) {
  SCOPED_TRACE(joined(assignments));
  Experiment experiment(kConfig);
  const Results serial = experiment.run(assignments);
  ASSERT_EQ(serial.table("summary").cell("error"), "");
  Assignments batched = assignments;
  batched.emplace_back("runtime.batch=true");
  const Architecture architecture = experiment.plan(assignments).problem.architecture;
  for (const Results& other :
       {experiment.run(batched), experiment.run_with(StandIn::compute(), assignments)}) {
    ASSERT_EQ(other.table("summary").cell("error"), "");
    EXPECT_EQ(other.files.at("communication.csv"), serial.files.at("communication.csv"));
    for (const auto& [name, bytes] : serial.files) {
      if (!name.ends_with(".safetensors")) continue;
      EXPECT_LE(
          largest_difference(from_safetensors(other.files.at(name), architecture, name).numbers,
                             from_safetensors(bytes, architecture, name).numbers),
          tolerance);
      EXPECT_NEAR(other.total("loss"), serial.total("loss"), tolerance);
    }
  }
}

TEST(StandIn, RefusesMixedDevices) { EXPECT_TRUE(StandIn::refuses_mixing()); }

TEST(StandIn, RunsEveryStrategyAsTheCpuDoes) {
  const Catalog catalog;
  for (const Description& strategy : catalog.strategies.descriptions()) {
    Assignments chosen{"strategy=" + strategy.name};
    if (strategy.name.starts_with("dropin"))
      chosen.insert(chosen.end(), {"strategy.grow_at=[2]", "devices.size=2", "train.momentum=0.5"});
    if (strategy.name.starts_with("fl-"))
      chosen.emplace_back("devices={count: 4, strategy: {cycle: [fl-client, fl-server]}}");
    if (strategy.name == "heterofl" || strategy.name == "fedrolex")
      chosen.insert(chosen.end(), {"devices.size={cycle: [1, 2]}", "strategy.scaler=true"});
    expect_agreement(chosen);
  }
}

TEST(StandIn, RunsEveryOptimizerCodecAndAggregator) {
  const Catalog catalog;
  for (const Description& optimizer : catalog.optimizers.descriptions()) {
    // Products in float16 round differently when they are batched.
    expect_agreement({"train.optimizer=" + optimizer.name, "train.clip_norm=0.5"},
                     optimizer.name.starts_with("amp") ? 1e-3 : 1e-9);
  }
  for (const Description& codec : catalog.codecs.descriptions())
    expect_agreement({text("strategy.uplink={{name: {}, error_feedback: true}}", codec.name)});
  for (const Description& rule : catalog.aggregators.descriptions())
    expect_agreement({"strategy.aggregator=" + rule.name, "faults={share: 0.25, kind: noise}"});
}

using StandInModel = testing::TestWithParam<const char*>;

TEST_P(StandInModel, RunsAsOnTheCpu) {
  const bool is_large = std::string_view(GetParam()).starts_with("{name: resnet") ||
                        std::string_view(GetParam()) == "deepconvlstm";
  expect_agreement({text("model={}", GetParam()),
                    is_large ? "data.features=[1, 18, 2]" : "data.features=[2, 16, 16]",
                    "data.augment=true", "data.normalize=true", "data.validation=0.01",
                    "devices={count: 2}", "stop.rounds=1", "train.lr=0.001"});
}

INSTANTIATE_TEST_SUITE_P(, StandInModel,
                         testing::Values("logistic", "2nn", "cnn", "lenet", "mcmahan-cnn",
                                         "{name: resnet18}",
                                         "{name: resnet18, norm: group, stem: imagenet}",
                                         "deepconvlstm",
                                         "{name: layers, layers: [{conv: 3, stride: 2}, "
                                         "batch_norm, tanh, dropout, {dense: 4}, batch_norm]}"));

StandIn cost_of(const Assignments& assignments, std::int64_t capacity = StandIn().capacity,
                Results* results = nullptr) {
  StandIn::counters() = {.bytes = StandIn::counters().bytes, .capacity = capacity};
  Results made = Experiment(kConfig).run_with(StandIn::compute(), assignments);
  if (results != nullptr) *results = std::move(made);
  return StandIn::counters();
}

TEST(StandIn, AHundredClientsCostAtMostTwiceTheLaunchesOfOne) {
  const auto round_of = [](int clients, int epochs) {
    const Assignments round{"model=2nn", text("devices={{count: {}}}", clients),
                            text("train.epochs={}", epochs)};
    Assignments shorter = round;
    shorter.emplace_back("stop.rounds=1");
    const StandIn one = cost_of(shorter);
    const StandIn two = cost_of(round);
    return StandIn{two.launches - one.launches, two.copies - one.copies};
  };
  EXPECT_GT(round_of(1, 1).launches, 20);
  EXPECT_LE(round_of(100, 1).launches, 2 * round_of(1, 1).launches);
  EXPECT_LE(round_of(100, 1).copies, 2 * round_of(1, 1).copies);
}

TEST(StandIn, MoreStepsNeedNoMoreSynchronisations) {
  for (const char* setting :
       {"strategy=fedavg", "train.optimizer=ampadam", "strategy=gossip", "strategy=DROppCL"}) {
    EXPECT_EQ(cost_of({setting, "train.epochs=5", "stop.rounds=6"}).synchronisations,
              cost_of({setting}).synchronisations)
        << setting;
  }
}

TEST(StandIn, MemoryStrategiesMoveValuesAndChangeNoResult) {
  const auto with = [](const std::string& memory, Results* results,
                       std::int64_t capacity = StandIn().capacity) {
    return cost_of({"strategy=gossip", "evaluate.every_rounds=1", "train.optimizer=adam",
                    "runtime.memory=" + memory},
                   capacity, results);
  };
  Results resident;
  Results moved;
  const StandIn on_device = with("device", &resident);
  EXPECT_EQ(with("auto", &moved).copies, on_device.copies);
  const StandIn on_host = with("host", &moved);
  EXPECT_EQ(moved.numbers(), resident.numbers());
  const StandIn pinned = with("pinned", &moved);
  EXPECT_EQ(moved.numbers(), resident.numbers());
  EXPECT_GT(pinned.copies, on_device.copies);
  EXPECT_GT(pinned.second_stream_copies, 0);
  EXPECT_EQ(on_host.second_stream_copies, 0);
  EXPECT_LT(pinned.synchronisations, on_host.synchronisations);
  EXPECT_GT(with("auto", &moved, 1 << 30).second_stream_copies, 0);
}

TEST(StandIn, RunningOutOfMemoryGivesAdvice) {
  Results results;
  cost_of({"model=2nn", "devices={count: 50}"}, 8 << 20, &results);
  EXPECT_TRUE(says(results.table("summary").cell("error"),
                   {"out of memory", "runtime.memory=pinned", "--resume"}));
}

TEST(StandIn, DivergenceIsFoundWithoutAWaitForEachStep) {
  const Assignments wild{"strategy=gossip", "train.lr=1e200", "devices.step_time=1s",
                         "stop.rounds=4"};
  const Table summary = Experiment(kConfig).run_with(StandIn::compute(), wild).table("summary");
  EXPECT_EQ(summary.cell("status"), "diverged");
  EXPECT_EQ(summary.cell("error"), Experiment(kConfig).run(wild).table("summary").cell("error"));
}

TEST(StandIn, NarrowTypesRunAndTooNarrowOnesAreRefused) {
  for (const char* type : {"runtime.dtype=float16", "runtime.dtype=bfloat16"})
    expect_agreement({type, "runtime.int_type=int16", "train.momentum=0.5"}, 0.05);
  EXPECT_TRUE(
      refuses([] { Experiment(kConfig).plan({"runtime.int_type=int8"}); }, {"1199", "int16"}));
}

}  // namespace
}  // namespace starling
