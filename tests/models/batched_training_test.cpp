#include <gtest/gtest.h>

#include "devices/api/device.h"
#include "models/torch/extension.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/agreement.h"

// Devices that are not alike still share their passes, and padding changes no result.
namespace starling::batched_training_test {
namespace {

/// With batches of 4, there are lone examples, short last batches and from 1 to 4 steps an epoch.
const std::string kUnequal = R"(
data: {name: synthetic, features: [2, 6, 5], classes: 3, examples: 300, test_examples: 12}
model: {name: layers, layers: [{dense: 6}, relu], sizes: 2}
train: {lr: 0.05, batch_size: 4, l2: 0.01, epochs: 2}
strategy: fedavg
devices:
  - {count: 1, partition: {kind: labels, labels: 1, examples: 1}}
  - {count: 1, partition: {kind: labels, labels: 2, examples: 14}}
  - {count: 1, partition: {kind: labels, labels: 3, examples: 3}}
  - {count: 2, partition: {kind: labels, labels: 2, examples: 5}}
  - {count: 1, partition: {kind: labels, labels: 3, examples: 11}}
contacts: ring
network: {precision: float64}
stop: {rounds: 2}
runtime: {dtype: float64}
output: {models: true}
)";

void expect_padded_agreement(const Assignments& assignments, double tolerance = 1e-9) {
  const Results results = expect_agreement(assignments, tolerance, kUnequal);
  EXPECT_GT(results.profiled("steps_per_pass"), 2) << joined(assignments);
  EXPECT_GT(results.profiled("padding"), 0) << joined(assignments);
}

TEST(Profile, CountsStepsPassesAndPadding) {
  Experiment experiment(kUnequal, Experiment::kSharedKeys);
  experiment.is_profiled = true;
  const Results batched = experiment.run({"runtime.batch=true", "stop.rounds=1", "train.epochs=1"});
  // The passes hold 1 4 3 4 4 4, then 4 1 1 4, then 4 3, and then 2 examples.
  EXPECT_EQ(batched.profiled("steps"), 13);
  EXPECT_EQ(batched.profiled("training_passes"), 4);
  EXPECT_EQ(batched.profiled("examples"), 39);
  EXPECT_EQ(batched.profiled("padding"), 4 + 6 + 1);
  EXPECT_EQ(batched.profiled("flops"), batched.total("flops"));
  EXPECT_EQ(batched.profiled("tuned_flops"), 0);
  EXPECT_TRUE(says(batched.file("profile.json"), {"runtime.batch"}));

  const Results serial = experiment.run({}, 2);
  EXPECT_EQ(serial.profiled("steps"), serial.total("steps"));
  EXPECT_EQ(serial.profiled("training_passes"), serial.total("steps"));
  EXPECT_EQ(serial.profiled("tuned_flops"), serial.total("flops"));
  EXPECT_EQ(serial.profiled("padding"), 0);
}

TEST(Profile, SaysWhatLeftTheTunedKernels) {
  Experiment experiment(kUnequal, Experiment::kSharedKeys);
  experiment.is_profiled = true;
  const Results changed =
      experiment.run({"data.augment=true", "faults={share: 0.5, kind: flip-labels}"});
  EXPECT_EQ(changed.profiled("tuned_flops"), changed.profiled("flops"));
  EXPECT_TRUE(
      says(experiment.run({"train.optimizer=ampadam"}).file("profile.json"), {"train.optimizer"}));
}

using PaddedLayers = testing::TestWithParam<const char*>;

TEST_P(PaddedLayers, GiveTheSerialResults) {
  for (const char* batch : {"train.batch_size=4", "train.batch_size=full"}) {
    expect_padded_agreement({text("model={{name: layers, layers: [{}]}}", GetParam()), batch,
                             "data.augment=true", "data.normalize=true"});
  }
}

INSTANTIATE_TEST_SUITE_P(, PaddedLayers,
                         testing::Values("{dense: 5}, batch_norm, relu",
                                         "{conv: 3}, batch_norm, relu, max_pool, {dense: 4}, "
                                         "batch_norm, tanh",
                                         "dropout, {conv: 4}, group_norm, dropout, batch_norm, "
                                         "average_pool"));

TEST(Padding, SuitsAnLstm) {
  expect_padded_agreement({"model=deepconvlstm", "data.features=[1, 18, 2]", "stop.rounds=1"});
}

TEST(Padding, SuitsEveryOptimizerAtUnequalRatesAndStepCounts) {
  const Catalog catalog;
  for (const Description& optimizer : catalog.optimizers.descriptions()) {
    // Products in float16 round differently when they are batched.
    const double tolerance = optimizer.name.starts_with("amp") ? 1e-3 : 1e-9;
    const std::string train =
        text("{{optimizer: {}, batch_size: 4, clip_norm: 2, schedule: {{name: cosine, length: 9}}",
             optimizer.name);
    expect_padded_agreement({"train=" + train + ", lr: 0.001}",
                             "strategy={name: federated (opportunistic), threshold: 1}",
                             "devices.1.train=" + train + ", lr: 0.002, l2: 0.1}"},
                            tolerance);
  }
}

TEST(Padding, SuitsCorrectionsFaultsAndRoundedActivations) {
  expect_padded_agreement({"strategy=scaffold", "train.momentum=0.5"});
  expect_padded_agreement({"strategy=fedprox", "faults={share: 0.5, kind: flip-labels}"});
  expect_padded_agreement(
      {"strategy=Q. Net", "train.batch_size=full", "model.layers=[dropout, {dense: 6}, relu]"});
}

struct ScaledGradient {
  static constexpr OpName kOp{user_op(3), "scaled"};
  double factor = 0;
  at::Tensor operator()(const at::Tensor& /*weights*/, const at::Tensor& gradient) const {
    return gradient.mul(factor);
  }
};

TEST(Padding, SuitsAHookThatDiffersByDevice) {
  static const OpCode kScaled = register_op<ScaledGradient>();
  struct Hooked final : Device {
    using Device::Device;
    Task<> on_contact(Contact /*contact*/) override {
      const LocalTrainingOptions hooked{
          .correction = {.hook = kScaled, .hook_arguments = OpArguments::of(1.0 / (1 + id()))}};
      model_ = co_await train(model_, optimizer_, steps_per_epoch(), hooked);
    }
  };
  Experiment experiment(kUnequal, Experiment::kSharedKeys);
  experiment.catalog.strategies.add({"hooked"}, {.make_device = make<Hooked>()});
  experiment.is_profiled = true;
  const Results batched = experiment.run_with(gpu_under_test(), {"strategy=hooked"});
  expect_near(batched, experiment.run({"strategy=hooked"}), experiment.plan().problem.architecture);
  EXPECT_GT(batched.profiled("steps_per_pass"), 2);
}

TEST(Padding, ScoresEachDeviceOnItsOwnGoal) {
  const Assignments goals{"strategy=gossip",       "devices.0.goal=[2]",
                          "devices.1.goal=[0, 1]", "data.test_examples=31",
                          "data.validation=0.1",   "evaluate.consensus=true"};
  const Results batched = expect_agreement(goals, 1e-9, kUnequal);
  const Results serial = Experiment(kUnequal, Experiment::kSharedKeys).run(goals);
  for (const char* score : {"accuracy", "f1", "val_accuracy"})
    EXPECT_EQ(batched.table("devices").cells(score), serial.table("devices").cells(score)) << score;
  const double distance = serial.table("accuracy").number("consensus_distance");
  EXPECT_GT(distance, 1e-4);
  EXPECT_NEAR(batched.table("accuracy").number("consensus_distance"), distance, 1e-12);
}

TEST(Batches, GroupSubModelsByWidth) {
  const Results results = expect_agreement(
      {"strategy=federated-dropout", "devices={count: 30, size: {cycle: [1, 2, 3]}}"});
  EXPECT_EQ(results.profiled("steps_per_pass"), 10);
}

TEST(Batches, DrawTheSameMasksAndShiftsHoweverLongAChunkIs) {
  // An example has over 400,000 activations, so ten are a piece.
  for (const char* memory : {"runtime.batch_memory=1MiB", "runtime.batch_memory=1GiB"}) {
    expect_agreement({"model.layers=[dropout, {conv: 100, padding: 1}, max_pool, average_pool]",
                      "model.sizes=1", "data.features=[1, 56, 56]", "data.augment=true",
                      "train={batch_size: full}", "stop.rounds=1", memory},
                     1e-9, kUnequal);
  }
}

TEST(Batches, HoldFifteenStepsOfUnevenClients) {
  const auto experiment = Experiment::from_file(source_path("configs/uneven.yaml"));
  experiment->is_profiled = true;
  const Assignments brief{"runtime.batch=true", "stop.rounds=1", "evaluate.per_label=5"};
  EXPECT_GE(experiment->run(brief).profiled("steps_per_pass"), 15);

  Assignments convolving = brief;
  convolving.insert(convolving.end(),
                    {"model={name: layers, layers: [{conv: 2, stride: 3}, relu, max_pool]}",
                     "train={optimizer: adam, batch_size: 32}", "data.partition=quantity"});
  EXPECT_GE(experiment->run(convolving).profiled("steps_per_pass"), 15);
}

}  // namespace
}  // namespace starling::batched_training_test
