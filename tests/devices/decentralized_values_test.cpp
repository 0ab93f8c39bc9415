#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include "devices/api/device.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/behaviours.h"
#include "tests/support/experiment.h"
#include "tests/support/script.h"

namespace starling::decentralized_values_test {
namespace {

using oracle::mix;
using oracle::Vector;

const std::string kLine = R"(
data: {name: synthetic, features: 3, classes: 4, examples: 200, test_examples: 40, partition: {kind: labels, labels: 2, examples: 6}}
train: {lr: 0.1, batch_size: full}
network: {precision: float64}
runtime: {dtype: float64}
devices: {count: 3, size: 1}
contacts: line
stop: {rounds: 3}
output: {transfers: true}
)";

using Models = std::array<Vector, 3>;
using Matrix = std::array<std::array<double, 3>, 3>;

constexpr Matrix kMetropolis{
    {{2.0 / 3, 1.0 / 3, 0}, {1.0 / 3, 1.0 / 3, 1.0 / 3}, {0, 1.0 / 3, 2.0 / 3}}};

Models times(const Matrix& matrix, const Models& x) {
  Models y;
  for (int i = 0; i < 3; ++i)
    y.at(i) = mix(1, mix(matrix.at(i)[0], x[0], matrix.at(i)[1], x[1]), matrix.at(i)[2], x[2]);
  return y;
}

Vector slope(const Plan& plan, DeviceId id, const Vector& at) {
  return Script(plan).network(1).gradient(at, plan.problem.data->train,
                                          plan.world.devices->examples(id), 0);
}

Models start(const Plan& plan) {
  return {Script(plan).weights, Script(plan).weights, Script(plan).weights};
}

Models stepped(const Plan& plan, Models x) {
  for (DeviceId id = 0; id < 3; ++id) x.at(id) = mix(1, x.at(id), -0.1, slope(plan, id, x.at(id)));
  return x;
}

Expectations::mapped_type mixing_by(const Matrix& matrix) {
  return [=](const Plan& plan) {
    Models x = start(plan);
    for (int round = 0; round < 3; ++round) x = times(matrix, stepped(plan, x));
    return x[0];
  };
}

/// In terms of the masses x, which a column-stochastic matrix keeps.
Vector push_sum(const Plan& plan) {
  constexpr Matrix kShares{{{0.5, 1.0 / 3, 0}, {0.5, 1.0 / 3, 0.5}, {0, 1.0 / 3, 0.5}}};
  Models x = start(plan);
  Models w{Vector{1}, Vector{1}, Vector{1}};
  const auto ratio = [&](int i) { return mix(1 / w.at(i)[0], x.at(i), 0, x.at(i)); };
  for (int round = 0; round < 3; ++round) {
    for (DeviceId id = 0; id < 3; ++id)
      x.at(id) = mix(1, x.at(id), -0.1, slope(plan, id, ratio(id)));
    x = times(kShares, x);
    w = times(kShares, w);
  }
  return ratio(0);
}

Vector choco(const Plan& plan) {
  Models x = start(plan);
  Models known = x;
  for (int round = 0; round < 3; ++round) {
    x = stepped(plan, x);
    for (int i = 0; i < 3; ++i)
      known.at(i) = mix(1, known.at(i), 1,
                        oracle::quantize(mix(1, x.at(i), -1, known.at(i)), 3, Vector(584, 1)));
    const Models mixed = times(kMetropolis, known);
    for (int i = 0; i < 3; ++i)
      x.at(i) = mix(1, x.at(i), 0.4, mix(1, mixed.at(i), -1, known.at(i)));
  }
  return x[0];
}

TEST(Decentralized, EachNameEndsWithTheWeightsThatItsDefinitionGives) {
  expect_weights(
      kLine, "0",
      {{"d-psgd", mixing_by(kMetropolis)},
       {"epidemic", mixing_by({{{0.5, 0.5, 0}, {1.0 / 3, 1.0 / 3, 1.0 / 3}, {0, 0.5, 0.5}}})},
       {"push-sum", push_sum},
       {"{name: choco-sgd, gamma: 0.4, uplink: {name: uniform, bits: 3}}", choco}});
}

TEST(Decentralized, AsynchronousStepsApplyAGradientFromBeforeTheAveraging) {
  Experiment experiment(kLine);
  const Assignments pair{"strategy=ad-psgd",
                         "devices={count: 2, size: 1, step_time: {cycle: [2s, 3s]}}",
                         "stop={time: 4.5s}"};
  const Plan plan = experiment.plan(pair);
  const Vector x = Script(plan).weights;
  const Vector first_at_2s = mix(1, x, -0.1, slope(plan, 0, x));
  const Vector mean_at_3s = mix(0.5, first_at_2s, 0.5, x);
  const Vector mean_at_4s = mix(1, mean_at_3s, -0.05, slope(plan, 1, x));
  EXPECT_LT(largest_difference(experiment.trained("1", pair), mean_at_4s), kExact);
  EXPECT_LT(largest_difference(experiment.trained("0", pair),
                               mix(1, mean_at_4s, -0.1, slope(plan, 0, first_at_2s))),
            kExact);
}

/// Only the first round takes a step. Mixing that keeps the mass must end at the mean of those
/// steps.
TEST(Decentralized, MixingKeepsTheMeanOnAnUnevenGraph) {
  Experiment experiment(kLine);
  for (const char* strategy : {"d-psgd", "push-sum", "{name: push-sum, fanout: 1}"}) {
    const Assignments settling{text("strategy={}", strategy),
                               "train.schedule={name: exponential, factor: 0}", "stop.rounds=150"};
    const Plan plan = experiment.plan(settling);
    const Models x = stepped(plan, start(plan));
    EXPECT_LT(largest_difference(experiment.trained("2", settling), times(kMetropolis, x)[1]),
              kExact)
        << strategy;
    EXPECT_LT(experiment.run(settling).table("accuracy").number("consensus_distance"), 1e-18);
  }
}

TEST(Decentralized, ConsensusDistanceIsTheMeanSquaredDistanceFromTheMean) {
  Experiment experiment(kLine);
  const Assignments once{"strategy=d-psgd", "stop.rounds=1"};
  const Plan plan = experiment.plan(once);
  const Models x = times(kMetropolis, stepped(plan, start(plan)));
  double squares = 0;
  for (const Vector& model : x) {
    for (const double gap : mix(1, model, -1, times(kMetropolis, x)[1])) squares += gap * gap;
  }
  EXPECT_NEAR(experiment.run(once).table("accuracy").number("consensus_distance"), squares / 3,
              1e-12);
}

TEST(Decentralized, EveryShapeOfGraphFinishes) {
  const Experiment experiment(kLine);
  experiment.folder.write("apart.edges", "5\n0 1\n2 3\n");
  for (const char* strategy :
       {"gossip", "d-psgd", "ad-psgd", "push-sum", "epidemic", "choco-sgd"}) {
    for (const std::string& graph :
         {std::string("ring"), std::string("line"),
          text("{{kind: edge-list, path: {}}}", experiment.folder.path("apart.edges"))}) {
      EXPECT_EQ(
          experiment.run({text("strategy={}", strategy), "devices.count=5", "contacts=" + graph})
              .total("rounds"),
          3);
    }
    EXPECT_EQ(experiment.run({text("strategy={}", strategy), "devices.count=1"}).total("messages"),
              0);
  }
}

}  // namespace
}  // namespace starling::decentralized_values_test
