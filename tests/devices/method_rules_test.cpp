#include <gtest/gtest.h>

#include "devices/api.h"
#include "models/spec/safetensors.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/saved_models.h"
#include "tests/support/worlds/catalog_worlds.h"

// A name does what its paper does, on any model.

namespace starling::method_rules_test {
namespace {

const std::string kNormalized =
    "model={name: layers, layers: [{dense: 6}, batch_norm, relu], sizes: 3}";

TEST(RunningStatistics, NoStrategyAggregatorOrCodecSeesThem) {
  Experiment experiment(kCommonWorld);
  std::vector<Assignments> runs;
  for (const StrategyInWorld& each : every_strategy(experiment.catalog)) {
    // The first two go by losses, which the statistics rightly change. The third needs its model.
    const std::set<std::string> others{"dyn mixed dropout", "ifca", "flexlora"};
    if (!others.contains(each.name) && !has_teachers(each.name)) runs.push_back(each.assignments);
  }
  runs.push_back({"strategy={name: gradient replay, kappa: 8}", "contacts=ring", "stop.rounds=3"});
  for (const auto& [key, names] :
       std::map<std::string, const Names*>{{"aggregator", &experiment.catalog.aggregators},
                                           {"uplink", &experiment.catalog.codecs},
                                           {"downlink", &experiment.catalog.codecs}}) {
    for (const Description& entry : names->descriptions())
      runs.push_back({text("strategy={{name: fedavg, {}: {}}}", key, entry.name), "stop.rounds=3"});
  }
  for (const Assignments& run : runs) {
    SCOPED_TRACE(run.front());
    expect_training_to_ignore_statistics(experiment, run + Assignments{kNormalized}, 1e6);
  }
}

/// Each round it replaces FedAvg's step by a random formula, and tries that out as a model.
class Tinkering final : public SynchronousServer {
 public:
  using SynchronousServer::SynchronousServer;

 private:
  void advance(const Weights& change) override {
    Random random(draw_key("formula"));
    seen_.insert(seen_.end(), {model_, change, model_ + change});
    const auto any = [&] {
      return ((8 * random.uniform()) - 4) * seen_[random.below(std::ssize(seen_))];
    };
    for (int made = 0; made < 20; ++made) {
      seen_.push_back(random.below(2) == 0 ? any() + any()
                                           : combine({{1, any()}, {1, any()}, {-1, any()}}));
      const std::vector<double> numbers = read_numbers(as_model(seen_.back(), model_));
      // The six variances come last.
      log_metric("least_variance", *std::min_element(numbers.end() - 6, numbers.end()));
    }
    model_ = model_ + (3 * change);
  }

  std::vector<Weights> seen_;
};

TEST(RunningStatistics, NoArithmeticTakesAVarianceBelowZeroOrScalesOne) {
  Experiment experiment(kCommonWorld);
  Strategy strategy = synchronous_strategy<Tinkering>();
  experiment.catalog.strategies.add(
      {.name = "tinkering", .parameters = SynchronousServer::parameters()}, strategy);
  const Assignments fast{kNormalized, "train.epochs=8", "strategy=tinkering"};
  const Table logged = experiment.run(fast + Assignments{"stop.rounds=12"}).table("metrics");
  EXPECT_EQ(logged.size(), 12 * 20);
  EXPECT_GT(std::ranges::min(logged.numbers("value")), 0);

  const auto statistics_after = [&](const std::string& name) {
    const std::vector<double> all =
        experiment.trained("server", fast + Assignments{"stop.rounds=1", "strategy=" + name});
    return std::vector(all.end() - 12, all.end());
  };
  EXPECT_LT(largest_difference(statistics_after("tinkering"), statistics_after("fedavg")), 1e-12);
}

/// Plain SGD, written out on handles.
class SteppingByHand final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  Task<LocalOutcome> train_locally(LocalRound round, Optimizer /*fresh*/) override {
    Weights model = round.request.model;
    for (std::int64_t step = 0; step < round.steps; ++step) {
      const Weights gradient = co_await compute_gradient(model, {});
      model = model - (round.lr * gradient);
    }
    co_return LocalOutcome{model, round.steps};
  }
};

class SteppingItsOwnModel final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  Task<LocalOutcome> train_locally(LocalRound round, Optimizer /*fresh*/) override {
    model_ = round.request.model;
    co_await own_steps(round.steps);
    co_return LocalOutcome{model_, round.steps};
  }
};

TEST(Clients, AllWaysToTrainAgreeAndTheirStepsAreCounted) {
  Experiment experiment(kCommonWorld);
  const Schema keys = SynchronousServer::parameters();
  experiment.catalog.strategies.add({.name = "by-hand", .parameters = keys},
                                    synchronous_strategy<SynchronousServer, SteppingByHand>());
  experiment.catalog.strategies.add({.name = "own", .parameters = keys},
                                    synchronous_strategy<SynchronousServer, SteppingItsOwnModel>());
  for (const auto& [name, momentum] :
       std::map<std::string, std::string>{{"by-hand", "0"}, {"own", "0.5"}}) {
    const Assignments run{kNormalized, "stop.rounds=4", "train.schedule={name: cosine, length: 4}",
                          "train.momentum=" + momentum};
    const Assignments ours = run + Assignments{"strategy=" + name};
    const Assignments built_in = run + Assignments{"strategy=fedavg"};
    EXPECT_LT(largest_difference(experiment.trained("server", ours),
                                 experiment.trained("server", built_in)),
              1e-12)
        << name;
    EXPECT_EQ(experiment.dry_run(ours).total("steps"), experiment.dry_run(built_in).total("steps"));
  }
}

/// Nobody learns here, so a model can move only if a number that was not sent counts as something.
TEST(Codecs, ANumberThatWasNotSentIsAbsentUnderEveryStrategy) {
  Experiment experiment(kCommonWorld);
  int accepted = 0;
  for (const auto& [name, strategy, world] : every_strategy(experiment.catalog)) {
    Assignments still = world + Assignments{"train.lr=0", "output.models=true"};
    if (name == "pfedme") still = still + Assignments{"strategy.all_train=false"};
    if (!is_accepted(experiment, still)) continue;
    const SavedModels expected = saved_models(experiment, still);
    for (const Description& codec : experiment.catalog.codecs.descriptions()) {
      const auto chosen = experiment.catalog.codecs.choose(Node::string(codec.name), "");
      if (!(*chosen.maker)(chosen.settings).needs_changes()) continue;
      for (const char* direction : {"uplink", "downlink"}) {
        const Assignments coded =
            still + Assignments{text("strategy.{}={}", direction, codec.name)};
        if (!is_accepted(experiment, coded)) continue;
        ++accepted;
        for (const auto& [node, model] : saved_models(experiment, coded))
          EXPECT_LT(largest_difference(model.numbers, expected.at(node).numbers), 1e-12)
              << name << ", " << coded.back();
      }
    }
  }
  EXPECT_GT(accepted, 150);
}

TEST(Codecs, HaveTheFormOfTheirPapersByDefault) {
  Experiment experiment(kCommonWorld);
  const auto choices = [&](const std::string& strategy) {
    return experiment.plan({"strategy=" + strategy, "stop.rounds=1"}).world.devices->choices(0);
  };
  for (const std::string codec : {"top-k", "random-k", "sign", "qsgd", "uniform"}) {
    const SharedChoices both = choices(text("{{name: fedavg, uplink: {0}, downlink: {0}}}", codec));
    EXPECT_EQ(both.uplink->error_feedback, codec != "qsgd" && codec != "uniform") << codec;
    EXPECT_EQ(both.downlink->sends_changes, codec != "uniform") << codec;
  }
  EXPECT_FALSE(
      choices("{name: fedavg, uplink: {name: random-k, unbiased: true}}").uplink->error_feedback);
  EXPECT_FALSE(choices("{name: fedavgm, uplink: top-k}").uplink->error_feedback);
  for (const auto& [strategy, cause] : std::map<std::string, std::string>{
           {"{name: gossip, uplink: sign}", "choco-sgd"},
           {"{name: gossip, uplink: {name: top-k, error_feedback: true}}", "keep their own"},
           {"{name: greedy, uplink: top-k}", "downlink"},
           {"{name: fedasync, downlink: top-k}", "synchronous"},
           {"{name: fedavg, downlink: {name: sign, of: weights}}", "no model to train"}})
    EXPECT_TRUE(refuses([&] { choices(strategy); }, {cause})) << strategy;
}

const std::string kSynthetic = R"(
data: {name: synthetic, partition: {kind: dirichlet, alpha: 0.3}}
model: {name: layers, layers: [{dense: 64}, relu]}
train: {lr: 0.05}
devices: {count: 10}
stop: {rounds: 30}
)";

TEST(Codecs, AServersMomentumDoesNotSwingUnderADownlinkOfChanges) {
  const Experiment experiment(kSynthetic);
  const double plain = experiment.run({"strategy=fedavgm"}).total("accuracy");
  EXPECT_GT(experiment.run({"strategy={name: fedavgm, downlink: {name: qsgd, bits: 4}}"})
                .total("accuracy"),
            plain - 0.03);
}

TEST(MixedWidths, HeteroflsServerIsAsWideAsItsWidestClientAndFedRolexsIsWider) {
  Experiment experiment(kCommonWorld);
  const Assignments narrow{"devices.size={cycle: [1, 2]}", "stop.rounds=1", "output.models=true"};
  EXPECT_EQ(saved_models(experiment, narrow + Assignments{"strategy=heterofl"}).at("server").size,
            2);
  EXPECT_EQ(saved_models(experiment, narrow + Assignments{"strategy=fedrolex"}).at("server").size,
            3);
}

TEST(Groups, ShareOneServerOrAreRefused) {
  Experiment experiment(kCommonWorld);
  const Assignments median{"strategy={name: fedavg, aggregator: median}", "stop.rounds=2"};
  const auto with = [&](const std::string& strategy) {
    return median + Assignments{text("devices=[{{count: 2, step_time: 100ms, strategy: {}}}, "
                                     "{{count: 4, step_time: 100ms}}]",
                                     strategy)};
  };
  EXPECT_EQ(experiment.plan(with("fedprox")).world.federation.servers.size(), 1);
  EXPECT_LT(largest_difference(experiment.trained("server", with("{name: fedprox, mu: 0}")),
                               experiment.trained("server", median)),
            1e-12);
  for (const auto& [strategy, cause] : std::map<std::string, std::string>{
           {"fedadam", "different servers"},
           {"fedper", "different servers"},
           {"{name: fedavg, aggregator: krum}", "aggregator differs"}})
    EXPECT_TRUE(refuses([&] { experiment.plan(with(strategy)); }, {cause})) << strategy;
}

TEST(AsynchronousClients, UploadWhenTheyAreNextOnline) {
  Experiment experiment(kCommonWorld);
  std::string passes = "device,start,end\n";
  for (int hour = 0; hour < 6; ++hour)
    passes += text("0,{},{}\n", 3600 * hour, (3600 * hour) + 300);
  for (const char* strategy : {"fedasync", "{name: fedbuff, buffer: 1}"}) {
    // A round of training takes 18 minutes, and a pass five.
    const Results results = experiment.dry_run(
        {text("strategy={}", strategy), "devices={count: 1, step_time: 1min}", "stop.time=6h",
         text("availability={{kind: trace, path: \"{}\"}}",
              experiment.folder.write("passes.csv", passes))});
    EXPECT_EQ(results.table("choices").where("event", "applied").sum("count"), 5) << strategy;
    EXPECT_EQ(results.total("rounds"), 5);
  }
}

TEST(OverSelection, BreaksTiesAnewInEachRoundWhereTheClockStandsStill) {
  const Results results =
      Experiment(kCommonWorld)
          .dry_run({"strategy={name: fedavg, clients_per_round: 3, over_selection: 1}",
                    "devices.step_time=0", "stop.rounds=200", "output.transfers=true"});
  const Table taken =
      results.table("transfers").where("kind", "update").where("outcome", "delivered");
  for (int client = 0; client < 6; ++client)
    EXPECT_GT(taken.where("from", std::to_string(client)).size(), 70) << client;
}

TEST(Local, TrainsOnAStarAsALoneClientDoes) {
  Experiment experiment(kCommonWorld);
  const Assignments run{"stop.rounds=3",
                        "train={lr: 0.05, batch_size: 5, epochs: 2, momentum: 0.5, schedule: "
                        "{name: cosine, length: 3}}"};
  for (const char* column : {"steps", "time_s"}) {
    EXPECT_EQ(experiment.dry_run(run + Assignments{"strategy=local"}).total(column),
              experiment.dry_run(run + Assignments{"strategy=fedavg"}).total(column));
  }
  EXPECT_LT(
      largest_difference(
          experiment.trained("0", run + Assignments{"strategy=local", "devices.count=1"}),
          experiment.trained("server", run + Assignments{"strategy=fedavg", "devices.count=1"})),
      1e-12);
}

}  // namespace
}  // namespace starling::method_rules_test
