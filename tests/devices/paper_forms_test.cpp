#include <cmath>

#include "devices/api.h"
#include "devices/testing/fake_host.h"
#include "models/codecs/codec.h"
#include "tests/support/assertions.h"
#include "tests/support/script.h"

// Hierarchies, selection's weights, and the options that give a baseline the form of its paper.
namespace starling::paper_forms_test {
namespace {

using oracle::mix;
using oracle::Vector;

const std::string kFourClients = R"(
data: {name: synthetic, features: 3, classes: 4, examples: 200, test_examples: 40}
model: {name: layers, layers: [{dense: 6}, relu], sizes: 2}
train: {lr: 0.1, batch_size: full}
network: {precision: float64}
runtime: {dtype: float64}
strategy: fedavg
devices:
  - {count: 1, partition: {kind: labels, labels: [0, 1], examples: 2}}
  - {count: 1, partition: {kind: labels, labels: [2], examples: 4}}
  - {count: 1, partition: {kind: labels, labels: all, examples: 6}}
  - {count: 1, partition: {kind: labels, labels: all, examples: 8}}
stop: {rounds: 2}
)";
const oracle::Network kNetwork{{3, 6, 4}};

Vector change_of(const Plan& plan, DeviceId id, const Vector& model) {
  return mix(
      -0.1, kNetwork.gradient(model, plan.problem.data->train, plan.world.devices->examples(id), 0),
      0, model);
}

/// By client.
using ClientWeights = std::map<DeviceId, double>;
const ClientWeights kByExamples{{0, 2}, {1, 4}, {2, 6}, {3, 8}};

Vector mean_change(const Plan& plan, const Vector& model,
                   const ClientWeights& weights = kByExamples) {
  Vector sum(model.size());
  double total = 0;
  for (const auto& [id, weight] : weights) {
    sum = mix(1, sum, weight, change_of(plan, id, model));
    total += weight;
  }
  return mix(1 / total, sum, 0, sum);
}

TEST(Hierarchy, OneEdgeWithOneEdgeRoundIsFedAvg) {
  Experiment experiment(kFourClients);
  for (const char* keys :
       {"clients_per_round: 2", "uplink: qsgd, selection: by-examples, fraction: 0.5"}) {
    const auto trained = [&](const std::string& name, const std::string& server) {
      return experiment.trained(
          server, {"strategy={" + name + ", " + keys + "}", "stop.rounds=5", "train.batch_size=3",
                   "runtime.dtype=float32", "network.precision=float32"});
    };
    EXPECT_EQ(trained("name: hierarchical, edges: 1, edge_rounds: 1", "server-1"),
              trained("name: fedavg", "server"))
        << keys;
  }
}

TEST(Hierarchy, EdgesAverageTheirOwnClientsBetweenTheCloudsRounds) {
  Experiment experiment(kFourClients);
  const Plan plan = experiment.plan();
  Vector cloud = Script(plan).weights;
  for (int round = 0; round < 2; ++round) {
    Vector first = cloud;
    Vector second = cloud;
    for (int edge_round = 0; edge_round < 3; ++edge_round) {
      first = mix(1, first, 1, mean_change(plan, first, {{0, 2}, {1, 4}}));
      second = mix(1, second, 1, mean_change(plan, second, {{2, 6}, {3, 8}}));
    }
    cloud = mix(0.3, first, 0.7, second);
  }
  EXPECT_LT(
      largest_difference(
          experiment.trained("server-2", {"strategy={name: hierarchical, edge_rounds: 3}"}), cloud),
      kExact);
}

TEST(Selection, ThoseChosenByTheirExamplesAreNotWeightedByThemAgain) {
  Experiment experiment(kFourClients);
  const Plan plan = experiment.plan();
  const Vector start = Script(plan).weights;
  const Assignments three{"strategy={name: fedavg, selection: by-examples, clients_per_round: 3}",
                          "stop.rounds=1"};
  // The two largest are certain, and one of the others stands for the 6 examples of both.
  const DeviceId small =
      experiment.dry_run(three).table("devices").where("device", "0").number("steps") > 0 ? 0 : 1;
  EXPECT_LT(
      largest_difference(experiment.trained("server", three),
                         mix(1, start, 1, mean_change(plan, start, {{small, 6}, {2, 6}, {3, 8}}))),
      kExact);
}

TEST(Selection, AskingForLossesCostsBytesAndTime) {
  const Experiment experiment(kFourClients);
  const auto run = [&](const std::string& selection) {
    return experiment.run(
        {"strategy={name: fedavg, clients_per_round: 2, selection: " + selection + "}",
         "stop.rounds=1", "devices={count: 4, step_time: 1s}"});
  };
  const Results plain = run("uniform");
  const Results choosing = run("power-of-choice");
  const Results oort = run("oort");
  const Layout layout = Experiment(kFourClients).plan().problem.architecture.at(2);
  const double measuring =
      static_cast<double>(layout.forward_flops) / static_cast<double>(layout.gradient_flops);
  EXPECT_EQ(choosing.total("bytes_sent") - plain.total("bytes_sent"), 4 * ((24 + (8 * 52)) + 20));
  EXPECT_NEAR(choosing.total("time_s"), 1 + measuring, 1e-8);
  EXPECT_EQ(oort.total("bytes_sent") - plain.total("bytes_sent"), 2 * 8);
  EXPECT_NEAR(oort.total("time_s"), 1 + measuring, 1e-8);
}

TEST(Selection, OortAvoidsSlowClientsUnlessItsPenaltyIsOff) {
  const Experiment experiment(kFourClients);
  const auto steps_of_the_slow = [&](const std::string& alpha) {
    const Table devices =
        experiment
            .run({"strategy={name: fedavg, clients_per_round: 2, selection: {name: oort, "
                  "pacer_step: 0, alpha: " +
                      alpha + "}}",
                  "stop.rounds=30",
                  "devices=[{count: 5, step_time: 1s, partition: {kind: labels, examples: 8}}, "
                  "{count: 1, step_time: 9s, partition: {kind: labels, examples: 80}}]"})
            .table("devices");
    return devices.where("device", "5").number("steps");
  };
  EXPECT_EQ(steps_of_the_slow("2"), 1);
  EXPECT_GT(steps_of_the_slow("0"), 20);
}

TEST(PaperForms, FedAvgMWithNesterovAndFedAsyncWithItsPull) {
  Experiment experiment(kFourClients);
  const Plan plan = experiment.plan();
  const Vector start = Script(plan).weights;
  Vector model = start;
  Vector velocity(model.size());
  for (int round = 0; round < 2; ++round) {
    const Vector change = mean_change(plan, model);
    velocity = mix(0.9, velocity, 1, change);
    model = mix(1, model, 1, mix(1, change, 0.9, velocity));
  }
  EXPECT_LT(largest_difference(
                experiment.trained("server", {"strategy={name: fedavgm, nesterov: true}"}), model),
            kExact);
  const auto alone = [&](const std::string& strategy) {
    return experiment.trained("server",
                              {"strategy=" + strategy, "devices={count: 1}", "train.steps=3"});
  };
  EXPECT_LT(largest_difference(alone("{name: fedasync, alpha: 1, rho: 2}"),
                               alone("{name: fedprox, mu: 2}")),
            kExact);
  EXPECT_GT(largest_difference(alone("{name: fedasync, alpha: 1, rho: 2}"), alone("fedavg")), 1e-4);
}

TEST(PaperForms, HeteroFlWithEqualWeights) {
  Experiment experiment(kFourClients);
  EXPECT_LT(largest_difference(
                experiment.trained("server",
                                   {"strategy={name: heterofl, clip_norm: 0, masked_loss: false}"}),
                experiment.trained("server", {"strategy=federated"})),
            kExact);
}

TEST(PaperForms, HeteroFlsMaskedLossIsTheLossOfAModelWithoutTheAbsentLogits) {
  Experiment experiment(kFourClients);
  const Assignments masked{"strategy={name: heterofl, clip_norm: 0, equal_weights: false}",
                           "stop.rounds=1"};
  const Plan plan = experiment.plan(masked);
  const Vector start = Script(plan).weights;
  Vector sum(start.size());
  Vector weights(start.size());
  for (const auto& [id, examples] : kByExamples) {
    // The last layer has 6 weights for each label from place 24 on, and then its biases.
    Vector present(start.size(), 1);
    const std::vector<std::int64_t> counts = plan.world.devices->setup(id).profile.label_counts;
    for (std::int64_t label = 0; label < 4; ++label) {
      if (counts[label] == 0)
        present[48 + label] = *std::fill_n(present.begin() + 24 + (6 * label), 5, 0) = 0;
    }
    Vector silenced = start;
    std::ranges::transform(start, present, silenced.begin(), std::multiplies());
    const Vector change = change_of(plan, id, silenced);
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += examples * present[i] * change[i];
    weights = mix(1, weights, examples, present);
  }
  std::ranges::transform(sum, weights, sum.begin(), std::divides());
  EXPECT_LT(largest_difference(experiment.trained("server", masked), mix(1, start, 1, sum)),
            kExact);
}

TEST(PaperForms, HeteroFlsStaticBatchNormIsMeasuredOnAllExamples) {
  Experiment experiment(kFourClients);
  const Assignments measured{"strategy=heterofl", "model.layers=[batch_norm, {dense: 6}, relu]"};
  const Plan plan = experiment.plan(measured);
  double mean = 0;
  for (DeviceId id = 0; id < 4; ++id) {
    for (const std::int64_t example : plan.world.devices->examples(id))
      mean += plan.problem.data->train.numbers[3 * example] / 20.0;
  }
  EXPECT_NEAR(experiment.trained("server", measured).end()[-6], mean, kExact);
}

TEST(PaperForms, CodecsByTensorAndWithoutBias) {
  Experiment experiment(kFourClients);
  const auto sent = [&](const std::string& codec) {
    const Assignments alone{"devices={count: 1}", "stop.rounds=1", "strategy.uplink=" + codec};
    return mix(1, experiment.trained("server", alone), -1, Script(experiment.plan(alone)).weights);
  };
  const Vector whole = sent("float64");
  const Vector signs = sent("{name: sign, per_tensor: true}");
  const Vector largest = sent("{name: top-k, share: 0.5, per_tensor: true}");
  const Layout layout = experiment.plan().problem.architecture.at(2);
  for (const Block& block : layout.blocks) {
    double magnitude = 0;
    for (const double number : std::span(whole).subspan(block.offset, block.count()))
      magnitude += std::abs(number);
    EXPECT_NEAR(std::abs(signs[block.offset]), magnitude / static_cast<double>(block.count()), 1e-8)
        << block.name;
    EXPECT_EQ(std::ranges::count(std::span(largest).subspan(block.offset, block.count()), 0),
              block.count() / 2)
        << block.name;
  }
  EXPECT_LT(largest_difference(sent("{name: random-k, share: 0.25, unbiased: true}"),
                               mix(4, sent("{name: random-k, share: 0.25}"), 0, whole)),
            kExact);
}

TEST(PaperForms, ADownlinkOfChangesMovesACopyThatBothSidesKeep) {
  Experiment experiment(kFourClients);
  const Assignments changes{"strategy.downlink={name: top-k, share: 0.1, of: changes}",
                            "stop.rounds=4", "output.transfers=true"};
  const Plan plan = experiment.plan(changes);
  Vector model = Script(plan).weights;
  Vector copy = model;
  const Encoding five{Codec::kTopK, 64, 5};
  for (int round = 0; round < 4; ++round) {
    copy = mix(1, copy, 1, decode_payload(encode_payload(mix(1, model, -1, copy), five), 52, five));
    model = mix(1, model, 1, mean_change(plan, copy));
  }
  EXPECT_LT(largest_difference(experiment.trained("server", changes), model), kExact);

  // A client gets the whole model at first, and later one change for each round since its last.
  Assignments half = changes;
  half.insert(half.end(), {"strategy.clients_per_round=2", "stop.rounds=12",
                           "devices={count: 4, step_time: 1s}"});
  const Table sent = experiment.dry_run(half).table("transfers").where("to", "0");
  const std::vector<double> rounds = sent.numbers("start_s");
  ASSERT_GT(rounds.size(), 2);
  for (std::size_t i = 0; i < rounds.size(); ++i) {
    const double whole = 12 + (52 * 8);
    EXPECT_EQ(sent.numbers("bytes")[i],
              28 + (i == 0 ? whole : std::min(whole, (rounds[i] - rounds[i - 1]) * (20 + 40 + 4))));
  }
}

TEST(GossipLearning, MergesByAgeAndThenTrains) {
  FakeHost host;
  host.profile.label_counts = {2};
  std::vector<double> ages;
  host.answer = [&](DeviceId, Message offer) {
    ages.push_back(std::exchange(offer.fields.front(), 24));
    offer.parts.front().numbers = host.weights({5, 6, 7});
    return offer;
  };
  const StrategyRegistry strategies = builtin_strategies();
  const auto device = host.make_device(strategies, "gossip-learning");
  for (int contact = 0; contact < 2; ++contact)
    host.run(device->on_contact(host.contact_of(*device)));
  EXPECT_EQ(ages, (std::vector<double>{0, 26}));
  // It first takes the peer's model whole, and a step then goes half way to (1, 2, 3).
  const double first = (((26 * 3) + (24 * 5)) / 50.0 + 1) / 2;
  EXPECT_LT(largest_difference(host.numbers(device->model()), {first, first + 1, first + 2}),
            kExact);
}

TEST(ExponentialGraph, PushSumReachesTheExactMeanInLogarithmicTime) {
  const Experiment experiment(kFourClients);
  // Only the first round has a rate above 0, so the later ones only mix.
  const std::vector<double> distances =
      experiment
          .run({"strategy=push-sum", "contacts=exponential", "devices={count: 8}",
                "train.schedule={name: linear, length: 1}", "stop.rounds=3",
                "evaluate.every_rounds=1"})
          .table("accuracy")
          .numbers("consensus_distance");
  EXPECT_GT(distances.at(2), 1e-6);
  EXPECT_LT(distances.at(3), 1e-25);
}

}  // namespace
}  // namespace starling::paper_forms_test
