#include <gtest/gtest.h>

#include <regex>

#include <algorithm>
#include <array>
#include <cmath>
#include "models/spec/sub_model.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/behaviours.h"
#include "tests/support/experiment.h"
#include "tests/support/script.h"

namespace starling::algorithm_values_test {
namespace {

using oracle::mix;
using oracle::Vector;

const std::string kClients = R"(
data: {name: synthetic, features: 3, classes: 4, examples: 200, test_examples: 40}
model: {name: layers, layers: [{dense: 40}, relu, {dense: 40}, relu], sizes: 2}
train: {lr: 0.1, momentum: 0.5, l2: 0.01, batch_size: full}
network: {precision: float64}
runtime: {dtype: float64}
devices:
  - {count: 1, partition: {kind: labels, labels: [0, 1], examples: 4}, train: {epochs: 3}, step_time: 1s}
  - {count: 1, partition: {kind: labels, labels: [2], examples: 6}, train: {epochs: 2}, step_time: 1s}
  - {count: 1, partition: {kind: labels, labels: all, examples: 10}, step_time: 7s}
stop: {rounds: 3}
)";
constexpr std::array kShares{0.2, 0.3, 0.5};
constexpr std::array kSteps{3, 2, 1};
constexpr std::array kEffectiveSteps{1 + 1.5 + 1.75, 1 + 1.5, 1.0};

using Changes = std::array<Vector, 3>;

struct Local {
  double mu = 0;
  Vector offset;
  int steps = 0;
  double lr = 0.1;
  oracle::Network network{{3, 40, 40, 4}};
};

Vector change_of(const Plan& plan, DeviceId id, const Vector& start, const Local& local = {}) {
  Vector weights = start;
  Vector velocity(start.size());
  for (int step = 0; step < (local.steps > 0 ? local.steps : kSteps.at(id)); ++step) {
    Vector slope = mix(1,
                       local.network.gradient(weights, plan.problem.data->train,
                                              plan.world.devices->examples(id), 0.01),
                       local.mu, mix(1, weights, -1, start));
    if (!local.offset.empty()) slope = mix(1, slope, 1, local.offset);
    velocity = mix(0.5, velocity, 1, slope);
    weights = mix(1, weights, -local.lr, velocity);
  }
  return mix(1, weights, -1, start);
}

Changes changes_of(const Plan& plan, const Vector& start, const Local& local = {}) {
  return {change_of(plan, 0, start, local), change_of(plan, 1, start, local),
          change_of(plan, 2, start, local)};
}

Vector weighted(const Changes& changes, const std::array<double, 3>& weights = kShares) {
  return mix(1, mix(weights[0], changes[0], weights[1], changes[1]), weights[2], changes[2]);
}

/// `step` gives what each of three rounds adds to the server's model.
Expectations::mapped_type rounds_of(const std::function<Vector(const Plan&, const Vector&)>& step) {
  return [step](const Plan& plan) {
    Vector model =
        initial_weights(plan.problem.architecture.at(2), Init::kTorch, random_key(0, "weights", 2));
    for (int round = 0; round < 3; ++round) model = mix(1, model, 1, step(plan, model));
    return model;
  };
}

auto adaptive(bool is_yogi) {
  return [=, m = Vector(), v = Vector()](const Plan& plan, const Vector& x) mutable {
    Vector step = weighted(changes_of(plan, x));
    m.resize(x.size());
    v.resize(x.size(), 1e-6);
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double square = step[i] * step[i];
      m[i] = (0.9 * m[i]) + (0.1 * step[i]);
      v[i] -= 0.01 * (is_yogi ? std::copysign(square, v[i] - square) : v[i] - square);
      step[i] = 0.01 * m[i] / (std::sqrt(v[i]) + 1e-3);
    }
    return step;
  };
}

auto scaffold() {
  return [c = Vector(), own = Changes()](const Plan& plan, const Vector& x) mutable {
    c.resize(x.size());
    Changes changes;
    for (DeviceId id = 0; id < 3; ++id) {
      own.at(id).resize(x.size());
      changes.at(id) = change_of(plan, id, x, {.offset = mix(1, c, -1, own.at(id))});
      own.at(id) = mix(1, mix(1, own.at(id), -1, c), -10 / kEffectiveSteps.at(id), changes.at(id));
    }
    c = weighted(own);
    return weighted(changes);
  };
}

Vector median(const Plan& plan, const Vector& x) {
  const auto [a, b, c] = changes_of(plan, x);
  Vector middle;
  for (std::size_t i = 0; i < x.size(); ++i)
    middle.push_back(std::clamp(a[i], std::min(b[i], c[i]), std::max(b[i], c[i])));
  return middle;
}

/// Keeps each client's 20 largest numbers, and carries the rest to its next upload.
auto top_k_with_feedback() {
  return [errors = Changes()](const Plan& plan, const Vector& x) mutable {
    Changes sent = changes_of(plan, x);
    for (DeviceId id = 0; id < 3; ++id) {
      errors.at(id).resize(x.size());
      const Vector wanted = sent.at(id) = mix(1, sent.at(id), 1, errors.at(id));
      for (double& number : sent.at(id)) {
        if (std::ranges::count_if(
                wanted, [&](double other) { return std::abs(other) > std::abs(number); }) >= 20)
          number = 0;
      }
      errors.at(id) = mix(1, wanted, -1, sent.at(id));
    }
    return weighted(sent);
  };
}

TEST(Synchronous, FederatedTakesOneStepEachAndWeighsClientsEqually) {
  const std::string without_epochs =
      std::regex_replace(kClients, std::regex(R"(train: \{epochs: .\}, )"), "");
  expect_weights(without_epochs, "server",
                 {{"federated", rounds_of([](const Plan& p, const Vector& x) {
                     return weighted(changes_of(p, x, {.steps = 1}), {1.0 / 3, 1.0 / 3, 1.0 / 3});
                   })}});
}

TEST(Synchronous, EachNameEndsWithTheWeightsThatItsDefinitionGives) {
  using P = const Plan&;
  using X = const Vector&;
  expect_weights(
      kClients, "server",
      {
          {"fedavg", rounds_of([](P p, X x) { return weighted(changes_of(p, x)); })},
          {"{name: fedprox, mu: 0.3}",
           rounds_of([](P p, X x) { return weighted(changes_of(p, x, {.mu = 0.3})); })},
          {"scaffold", rounds_of(scaffold())},
          {"fednova", rounds_of([](P p, X x) {
             return weighted(changes_of(p, x), {0.2 / 4.25 * 2.1, 0.3 / 2.5 * 2.1, 0.5 * 2.1});
           })},
          {"{name: fedavgm, server_lr: 2}", rounds_of([v = Vector(1964)](P p, X x) mutable {
             return mix(2, v = mix(0.9, v, 1, weighted(changes_of(p, x))), 0, x);
           })},
          {"fedadam", rounds_of(adaptive(false))},
          {"fedyogi", rounds_of(adaptive(true))},
          {"{name: fedavg, aggregator: median}", rounds_of(median)},
          {"{name: fedavg, uplink: {name: top-k, error_feedback: true}}",
           rounds_of(top_k_with_feedback())},
          {"{name: fedavg, clients_per_round: 1, over_selection: 2}",
           rounds_of([](P p, X x) { return change_of(p, 1, x); })},
          {"{name: fedavg, deadline: 2.5s, partial_work: true}", rounds_of([](P p, X x) {
             return weighted(changes_of(p, x, {.steps = 2}), {0.4, 0.6, 0});
           })},
          {"central",
           [](P p) {
             Script script(p);
             Vector velocity(script.weights.size());
             ExampleIds all;
             for (const DeviceId id : {0, 1, 2})
               std::ranges::copy(p.world.devices->examples(id), back_inserter(all));
             for (int step = 0; step < 9; ++step)
               script.add(velocity = mix(0.5, velocity, 1, script.gradient_on(all)), -0.1);
             return script.weights;
           }},
      });
}

TEST(Synchronous, TheSpecialCasesEqualFedAvg) {
  Experiment experiment(kClients);
  const auto trained = [&](const std::string& strategy) {
    return experiment.trained(
        "server", {"strategy=" + strategy, "devices.0.train.epochs=2", "devices.2.train.epochs=2"});
  };
  for (const char* same :
       {"{name: fedprox, mu: 0}", "fednova", "{name: fedavgm, momentum: 0}",
        "{name: heterofl, clip_norm: 0, equal_weights: false, masked_loss: false}",
        "{name: fedavg, uplink: {name: top-k, share: 1}}"}) {
    EXPECT_LT(largest_difference(trained(same), trained("fedavg")), 1e-14) << same;
  }
}

TEST(Synchronous, AScheduleGoesByRoundsAndControlVariatesAreTraffic) {
  Experiment experiment(kClients);
  const Assignments halving{"strategy=fedavg", "train.schedule={name: exponential, factor: 0.5}"};
  const auto expected = rounds_of([lr = 0.2](const Plan& p, const Vector& x) mutable {
    return weighted(changes_of(p, x, {.lr = lr /= 2}));
  });
  EXPECT_LT(
      largest_difference(experiment.trained("server", halving), expected(experiment.plan(halving))),
      kExact);
  EXPECT_EQ(experiment.dry_run({"strategy=scaffold"}).total("payload_bytes"),
            2 * experiment.dry_run(halving).total("payload_bytes"));
}

/// Clients 0 and 1 answer at 2 s (1), 3 s (0) and 4 s (1), then at 6 s. Their staleness is 0, 1, 1.
TEST(Asynchronous, UpdatesAreWeightedByStaleness) {
  expect_weights(
      kClients, "server",
      {{"fedasync", [](const Plan& p) {
          const auto absorb = [&](const Vector& x, DeviceId id, const Vector& start, double a) {
            return mix(1 - a, x, a, mix(1, start, 1, change_of(p, id, start)));
          };
          const Vector x0 = Script(p).weights;
          const Vector x1 = absorb(x0, 1, x0, 0.6);
          return absorb(absorb(x1, 0, x0, 0.6 / std::sqrt(2)), 1, x1, 0.6 / std::sqrt(2));
        }}});
  Experiment experiment(kClients);
  EXPECT_DOUBLE_EQ(experiment.dry_run({"strategy=fedasync"}).total("staleness"), 2.0 / 3);

  const Assignments buffered{"strategy={name: fedbuff, buffer: 2, server_lr: 3}", "stop.rounds=2",
                             "devices.0.step_time=0.9s"};
  const Plan p = experiment.plan(buffered);
  const Vector x0 = Script(p).weights;
  const Vector x1 = mix(1, x0, 1.5, mix(1, change_of(p, 1, x0), 1, change_of(p, 0, x0)));
  const Vector x2 =
      mix(1, x1, 1.5, mix(1 / std::sqrt(2), change_of(p, 1, x0), 1, change_of(p, 0, x1)));
  EXPECT_LT(largest_difference(experiment.trained("server", buffered), x2), kExact);
}

TEST(Asynchronous, NoClientStarvesWhenNothingTakesTime) {
  const Table devices = Experiment(kClients)
                            .dry_run({"strategy=fedasync", "devices={count: 5}",
                                      "train.batch_size=full", "stop.rounds=50"})
                            .table("devices")
                            .where("round", "50");
  for (const char* id : {"0", "1", "2", "3", "4"})
    EXPECT_NEAR(devices.where("device", id).number("steps"), 10.5, 0.5);
}

/// Client 0 has size 2 and the others size 1, which is 20 of each layer's 40 units.
Expectations::mapped_type mixed_widths(const std::function<SubModel(int round, DeviceId)>& cut_of) {
  return rounds_of([cut_of, round = -1](const Plan& plan, const Vector& x) mutable {
    ++round;
    Vector sum(x.size());
    Vector weights(x.size());
    for (DeviceId id = 0; id < 3; ++id) {
      Local local;
      const SubModel cut = cut_of(round, id);
      local.network.alive = kept_units(plan.problem.architecture, cut);
      for (int unit = 0; cut.consecutive && cut.size == 1 && unit < 20; ++unit)
        local.network.alive[0][unit] = local.network.alive[1][unit] =
            static_cast<int>(cut.key) + unit;
      sum = mix(1, sum, kShares.at(id), change_of(plan, id, x, local));
      weights = mix(1, weights, kShares.at(id), local.network.mask());
    }
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] = weights[i] > 0 ? sum[i] / weights[i] : 0;
    return sum;
  });
}

TEST(MixedWidths, EachWeightMovesByTheMeanOfThoseWhoHeldItOrNotAtAll) {
  for (const int first_size : {1, 2}) {
    std::string world = kClients;
    for (int id = 0; id < 3; ++id)
      world.replace(world.find("{count: 1, p"), 10,
                    text("{{count: 1, size: {},", id == 0 ? first_size : 1));
    const auto size = [=](DeviceId id) { return id == 0 ? first_size : 1; };
    const std::string plain =
        ", scaler: false, clip_norm: 0, equal_weights: false, masked_loss: false}";
    // With narrow clients alone, its server is narrow too.
    if (first_size == 2) {
      expect_weights(world, "server",
                     {{"{name: heterofl" + plain, mixed_widths([=](int, DeviceId id) {
                         return SubModel{2, size(id), 0, true};
                       })}});
    }
    expect_weights(
        world, "server",
        {{"{name: fedrolex" + plain, mixed_widths([=](int round, DeviceId id) {
            return SubModel{2, size(id), static_cast<RandomKey>(round), true};
          })},
         {"federated-dropout", mixed_widths([=](int round, DeviceId id) {
            const std::vector<int> order = Random(random_key(0, "clients", 3, round)).sample(3, 3);
            return SubModel{
                2, size(id),
                random_key(0, "sub-model", 3,
                           (3L * round) + (std::ranges::find(order, id) - order.begin()))};
          })}});
  }
}

TEST(Faults, ChangeWhatADeviceLearnsOrSends) {
  Experiment experiment(kClients);
  const auto change = [&](const std::string& faults) {
    const Assignments one{"strategy=fedavg", "stop.rounds=1", "faults=" + faults};
    return mix(1, experiment.trained("server", one), -1, Script(experiment.plan(one)).weights);
  };
  const Vector honest = change("{share: 0}");
  EXPECT_LT(largest_difference(change("{share: 1, kind: flip-signs, scale: 3}"),
                               mix(-3, honest, 0, honest)),
            kExact);
  double squares = 0;
  for (const double noise : mix(1, change("{share: 1, kind: noise, scale: 2}"), -1, honest))
    squares += noise * noise;
  EXPECT_NEAR(squares / 1964, 4 * (0.04 + 0.09 + 0.25), 0.15);

  const Plan original = experiment.plan({"strategy=fedavg"});
  Plan flipped = original;
  const auto data = std::make_shared<Dataset>(*flipped.problem.data);
  for (Label& label : data->train.labels) label = 3 - label;
  flipped.problem.data = data;
  EXPECT_LT(largest_difference(change("{share: 1}"),
                               weighted(changes_of(flipped, Script(flipped).weights))),
            kExact);
}

}  // namespace
}  // namespace starling::algorithm_values_test
