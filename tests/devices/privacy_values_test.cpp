#include <cmath>
#include <numeric>

#include "tests/support/assertions.h"
#include "tests/support/bench.h"
#include "tests/support/script.h"
#include "tests/support/worlds/agreement.h"

namespace starling::privacy_values_test {
namespace {

using oracle::mix;
using oracle::Vector;

const std::string kUnevenClients = R"(
data: {name: synthetic, features: 3, classes: 4, examples: 200, test_examples: 40, partition: {kind: quantity, min_examples: 5}}
model: {name: layers, layers: [{dense: 40}, relu, {dense: 40}, relu]}
train: {lr: 0.5, l2: 0.01, batch_size: full}
strategy: fedavg
devices: {count: 6, step_time: 1s}
network: {precision: float64}
runtime: {dtype: float64}
stop: {rounds: 1}
)";
const oracle::Network kNetwork{{3, 40, 40, 4}};

double norm_of(const Vector& numbers) {
  return std::sqrt(std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), 0.0));
}

Vector clip(const Vector& numbers, double limit) {
  return mix(std::min(1.0, limit / norm_of(numbers)), numbers, 0, numbers);
}

Assignments operator+(Assignments some, const Assignments& more) {
  some.insert(some.end(), more.begin(), more.end());
  return some;
}

TEST(PrivacyForClients, TheServerAddsClippedChangesOverTheExpectedCount) {
  Experiment experiment(kUnevenClients);
  const Assignments sampled{"privacy={level: client, clip: 0.2, noise: 0}",
                            "strategy.selection=poisson", "strategy.fraction=0.55"};
  const Plan plan = experiment.plan(sampled);
  const Table devices = experiment.dry_run(sampled).table("devices");
  const Vector start = Script(plan).weights;
  Vector expected = start;
  std::set<bool> was_clipped;
  for (DeviceId id = 0; id < 6; ++id) {
    if (devices.where("device", std::to_string(id)).number("steps") == 0) continue;
    const Vector change = mix(
        -0.5,
        kNetwork.gradient(start, plan.problem.data->train, plan.world.devices->examples(id), 0.01),
        0, start);
    was_clipped.insert(norm_of(change) > 0.2);
    expected = mix(1, expected, 1 / 3.3, clip(change, 0.2));
  }
  EXPECT_TRUE(was_clipped.contains(true));
  EXPECT_LT(largest_difference(experiment.trained("server", sampled), expected), kExact);
}

TEST(PrivacyForClients, ACodecCannotLengthenAChange) {
  Experiment experiment(kUnevenClients);
  const Assignments coarse{"privacy={level: client, clip: 0.01, noise: 0}", "devices.count=1",
                           "strategy.uplink={name: uniform, bits: 1}"};
  EXPECT_NEAR(norm_of(mix(1, experiment.trained("server", coarse), -1,
                          Script(experiment.plan(coarse)).weights)),
              0.01, kExact);
}

/// The model has 1,964 numbers, so a measured deviation has a standard error of 1.6%.
TEST(Privacy, TheNoiseHasItsDeviationAndIsNewEachTime) {
  Experiment experiment(kUnevenClients);
  const auto deviation = [&](const Assignments& assignments) {
    const Vector quiet = experiment.trained("server", assignments + Assignments{"privacy.noise=0"});
    return norm_of(mix(1,
                       experiment.trained("server", assignments + Assignments{"privacy.noise=3"}),
                       -1, quiet)) /
           std::sqrt(1964);
  };
  const Assignments clients{"privacy={level: client, clip: 0.001}"};
  EXPECT_NEAR(deviation(clients) / (3 * 0.001 / 6), 1, 0.06);
  EXPECT_NEAR(
      deviation(clients + Assignments{"network.loss=1", "stop.rounds=4"}) / (2 * 3 * 0.001 / 6), 1,
      0.06);
  EXPECT_NEAR(
      deviation(clients + Assignments{"strategy.secure_aggregation=true"}) / (3 * 0.001 / 6), 1,
      0.06);
  const Assignments examples{"privacy={level: example, clip: 0.001}", "strategy=central",
                             "train={lr: 0.5, batch_size: 20, steps: 9}"};
  EXPECT_NEAR(deviation(examples) / (3 * 0.5 * 3 * 0.001 / 20), 1, 0.06);
}

TEST(PrivacyForExamples, EachGradientIsClippedAloneAndPenaltiesAreNot) {
  Experiment experiment(kUnevenClients);
  const Assignments one{"privacy={level: example, clip: 1.5, noise: 0}", "devices.count=1",
                        "strategy={name: fedprox, mu: 0.3}", "train.epochs=2"};
  const Plan plan = experiment.plan(one);
  const Vector start = Script(plan).weights;
  Vector expected = start;
  std::set<bool> was_clipped;
  for (int step = 0; step < 2; ++step) {
    Vector slope = mix(0.31, expected, -0.3, start);
    for (const ExampleId example : plan.world.devices->examples(0)) {
      const Vector own = kNetwork.gradient(expected, plan.problem.data->train, {example}, 0);
      was_clipped.insert(norm_of(own) > 1.5);
      slope = mix(1, slope, 1.0 / 200, clip(own, 1.5));
    }
    expected = mix(1, expected, -0.5, slope);
  }
  EXPECT_EQ(was_clipped.size(), 2);
  for (const char* kernels : {"runtime.kernels=tuned", "runtime.kernels=library"})
    EXPECT_LT(
        largest_difference(experiment.trained("server", one + Assignments{kernels}), expected),
        kExact)
        << kernels;
}

TEST(PrivacyForExamples, TheTunedKernelsAgreeWithAutograd) {
  Experiment experiment(kUnevenClients);
  experiment.is_profiled = true;
  for (const char* layers : {"{conv: 5, kernel: 4, stride: 2, padding: 2}, tanh, {max_pool: 2, "
                             "stride: 1}, {conv: 3, kernel: 2}, relu, {dense: 7}, tanh",
                             "{conv: 9, padding: 1}, relu, {dropout: 0.3}, max_pool, {conv: 4, "
                             "kernel: 1, padding: 1}, average_pool",
                             "{max_pool: 3, stride: 2}, {dropout: 0.2}, {dense: 20}, relu"}) {
    const Assignments images{"privacy={level: example, clip: 1, noise: 0.5}",
                             "devices.count=1",
                             "data.features=[2, 9, 8]",
                             "data.augment={crop: 1, flip: true}",
                             "faults.share=1",
                             "train={lr: 0.5, batch_size: 75, steps: 2}",
                             std::string("model.layers=[") + layers + "]"};
    EXPECT_LT(largest_difference(
                  experiment.trained("server", images),
                  experiment.trained("server", images + Assignments{"runtime.kernels=library"})),
              kExact)
        << layers;
    const Results results = experiment.run(images);
    EXPECT_EQ(results.profiled("tuned_flops"), results.profiled("flops")) << layers;
    EXPECT_EQ(results.profiled("training_passes"), 2);
  }
}

/// A step of the quantizer is 8 / 2²¹, and each client's rounding is off by less than one.
constexpr double kStep = 8.0 / (1 << 21);

TEST(SecureAggregation, TheMaskedSumIsTheClearOneAlsoWithDropOuts) {
  Experiment experiment(kUnevenClients);
  const Assignments dropping{"devices=[{count: 4, step_time: 1s}, {count: 2, step_time: 1h}]",
                             "strategy.deadline=1min"};
  const Assignments too_many{"devices.step_time={uniform: [1s, 9s]}",
                             "strategy.clients_per_round=4", "strategy.over_selection=0.5"};
  for (const Assignments& world : {Assignments(), dropping, too_many}) {
    const Vector clear = experiment.trained("server", world);
    for (const char* graph :
         {"true", "{neighbours: 3, threshold: 2}", "{neighbours: 4, threshold: 3}"}) {
      const double gap = largest_difference(
          experiment.trained(
              "server", world + Assignments{std::string("strategy.secure_aggregation=") + graph}),
          clear);
      EXPECT_LT(gap, 6 * kStep) << graph;
      EXPECT_GT(gap, 0) << graph;
    }
  }
}

TEST(SecureAggregation, BelowTheThresholdTheRoundFails) {
  Experiment experiment(kUnevenClients);
  const Assignments dropping{"devices=[{count: 4, step_time: 1s}, {count: 2, step_time: 1h}]",
                             "strategy.deadline=1min",
                             "strategy.secure_aggregation={threshold: 5}"};
  EXPECT_EQ(experiment.trained("server", dropping), Script(experiment.plan()).weights);
  const Results results = experiment.dry_run(dropping);
  EXPECT_EQ(results.total("rounds"), 1);
  EXPECT_EQ(results.table("choices").where("event", "failed").number("count"), 1);
}

TEST(SecureAggregation, OneUploadAloneLooksUniform) {
  Bench bench(kUnevenClients, {});
  const Weights upload = protection::masked(
      bench.initial(1),
      {.range = 8, .scale = 1 / kStep, .masks = {.added = {1}, .subtracted = {2}}});
  const Vector seen = read_numbers(protection::unmasked(upload, {}, 0x1p-31));
  EXPECT_NEAR(norm_of(seen) / std::sqrt(1964), 1 / std::sqrt(3), 0.03);
  const Vector opened =
      read_numbers(protection::unmasked(upload, {.added = {2}, .subtracted = {1}}, kStep));
  EXPECT_LT(largest_difference(opened, read_numbers(bench.initial(1))), kStep);
}

TEST(Privacy, BatchesAndGpusAgreeWithTheCpu) {
  expect_agreement(
      {"privacy={level: example, clip: 0.5, noise: 1}", "strategy=ditto", "data.local_test=0.25"});
  expect_agreement({"privacy={level: client, clip: 0.5, noise: 1}",
                    "strategy={name: fedadam, secure_aggregation: true}"});
}

}  // namespace
}  // namespace starling::privacy_values_test
