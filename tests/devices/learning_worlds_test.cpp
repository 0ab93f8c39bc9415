#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "experiments/memory/budget.h"
#include "experiments/study.h"
#include "models/backend/torch/kernels/compute.h"
#include "models/spec/safetensors.h"
#include "sim/io/strings.h"
#include "tests/support/saved_models.h"
#include "tests/support/script.h"
#include "tests/support/worlds/agreement.h"
#include "tests/support/worlds/world_checks.h"

// Properties that hold in any world, and so need no reference.
namespace starling::learning_worlds_test {
namespace {

constexpr int kParts = 4;

/// Without their run's id.
Files outcome_of(const Results& results, const std::vector<std::string>& tables) {
  Files files = models_of(results);
  for (const std::string& table : tables) files[table] = results.file(text("/{}.csv", table));
  return files;
}

class WorldUnderTest {
 public:
  WorldUnderTest(int seed, RandomWorld world)
      : seed_(seed), world_(std::move(world)), experiment_(world_.yaml()) {}

  void check() {
    // A few bits for each weight can ruin a model, and the run must then say so on any threads.
    if (results_.table("summary").cell("status") == "diverged" && rounds_whole_models()) {
      EXPECT_TRUE(are_equal(experiment_.run({}, 3).numbers(), results_.numbers()));
      return;
    }
    ASSERT_EQ(results_.table("summary").cell("error"), "");
    expect_every_byte_accounted_for(results_);
    expect_no_negative_variance();
    // Packing adds ops, which could regroup batches.
    const bool is_batched = world_.keys["runtime.batch"] == "true";
    const Assignments packed{text("runtime.pack_messages={}", !is_batched)};
    EXPECT_TRUE(are_equal(experiment_.run(packed, 2 + (seed_ % 5)).numbers(), results_.numbers()))
        << "with threads and real messages";
    expect_the_same_wherever_values_are(is_batched);
    expect_looking_to_change_nothing();
    expect_the_traffic_of_a_dry_run();
    expect_a_lossless_codec_to_change_nothing();
    if (!is_batched) expect_the_same_from_a_shorter_run();
    if (world_.is_smooth) expect_executors_to_agree();
    expect_statistics_to_stay_apart();
    expect_the_scores_to_cover_the_same_as_alone();
    expect_the_stored_config_to_run_as_it_is();
  }

 private:
  bool rounds_whole_models() const {
    const auto uplink = world_.keys.find("strategy.uplink");
    return world_.strategy.sends_models() && uplink != world_.keys.end() &&
           uplink->second.find("bits: ") != std::string::npos;
  }

  void expect_statistics_to_stay_apart() {
    // Losses go by the statistics, and secure aggregation has to mask them.
    if (!plan_.problem.architecture.at(1).has_statistics() || reads_values(plan_) ||
        has_teachers(world_.strategy_name) || world_.keys.contains("strategy.secure_aggregation") ||
        plan_.problem.architecture.at(1).layers.empty())
      return;
    // A minibatch of one example has no variance, so the running statistics normalize it.
    for (DeviceId id = 0; id < plan_.world.devices->count(); ++id) {
      if (plan_.world.devices->examples(id).size() == 1) return;
    }
    expect_training_to_ignore_statistics(experiment_, {"train.batch_size=full"}, 500);
  }

  /// Devices of one size start from the same weights, whatever their strategy.
  void expect_the_scores_to_cover_the_same_as_alone() const {
    const Strategy& strategy = world_.strategy;
    if (world_.keys.at("devices").starts_with("[") || strategy.sends_sub_models() ||
        strategy.private_parameters || (!strategy.is_evaluated && !strategy.make_server))
      return;
    Node alone = plan_.resolved;
    alone.set("strategy", Node::string("local"));
    alone.erase("privacy");
    if (strategy.has(&GraphStrategy::takes_directed_links))
      alone.set("contacts", Node::string("ring"));
    alone.find("evaluate")->erase("consensus");
    const Plan plan =
        Planner(experiment_.catalog, Planner::IfIdle::kSetAside).plan(with_timed_steps(alone));
    const Table expected = Experiment(to_yaml(plan.resolved)).run().table("accuracy");
    const Table scores = results_.table("accuracy");
    EXPECT_EQ(scores.cells("evaluated").front(), expected.cells("evaluated").front());
    const std::string loss = scores.cells("loss").front();
    ASSERT_EQ(loss.empty(), expected.cells("loss").front().empty());
    if (loss.empty()) return;
    EXPECT_NEAR(std::stod(loss), std::stod(expected.cells("loss").front()), 1e-5)
        << "against local";
  }

  /// Alone, a device's clock would stand still without them.
  static Node with_timed_steps(Node config) {
    config.find("devices")->set("step_time", Node::scalar("1s"));
    return config;
  }

  void expect_the_stored_config_to_run_as_it_is() const {
    EXPECT_EQ(Experiment(results_.file("/config.yaml")).plan().provenance.fingerprint,
              plan_.provenance.fingerprint);
  }

  void expect_no_negative_variance() {
    const Architecture architecture = experiment_.plan().problem.architecture;
    for (const auto& [name, bytes] : models_of(results_)) {
      const StoredWeights model = saved_model(bytes, architecture, name);
      for (const Block& block : architecture.at(model.size).blocks) {
        if (!block.name.ends_with("running_var")) continue;
        EXPECT_GE(std::ranges::min(std::span(model.numbers).subspan(block.offset, block.count())),
                  0)
            << name;
      }
    }
  }

  void expect_the_same_wherever_values_are(bool is_batched) {
    // The limit leaves room for only a few of the models, or none.
    const double least = budget_memory(experiment_.plan(), 1, false).besides_models;
    const Assignments spilling{
        text("runtime.spill={}", experiment_.folder.path("spill")),
        text("runtime.memory_limit={:.0f}B", least + 1 + (2000 * (seed_ % 3))),
        text("runtime.batch_memory={}B", experiment_.plan().compute.batch_memory)};
    EXPECT_TRUE(are_equal(experiment_.run(spilling).numbers(), results_.numbers()))
        << "with spilling";

    const int ranks = 2 + (seed_ % 3);
    const Results split = experiment_.run_on_ranks(
        ranks, {seed_ % 5 == 0 ? "output.checkpoint_every=1ms" : "output.checkpoint_every=1h"},
        1 + (seed_ % 2));
    // Other batches round differently, but the same ones must come again.
    const Results expected = is_batched ? experiment_.run_on_ranks(ranks) : results_;
    EXPECT_TRUE(are_equal(split.numbers(), expected.numbers())) << "on " << ranks << " ranks";
  }

  void expect_looking_to_change_nothing() {
    const Results watched = experiment_.run(
        {plan_.world.stands_still() ? "evaluate.every=null" : "evaluate.every=1700ms",
         plan_.world.has_rounds() ? "evaluate.every_rounds=1" : "evaluate.every_rounds=null",
         world_.keys.contains("task") ? "evaluate.metric=loss" : "evaluate.groups={some: [0, 2]}",
         "output.partition=true", "output.devices=evaluated", "output.final_state=false",
         seed_ % 7 == 0 ? "output.checkpoint_every=3ms" : "output.checkpoint_every=1h"});
    const std::vector<std::string> tables{"transfers", "choices"};
    EXPECT_TRUE(are_equal(outcome_of(watched, tables), outcome_of(results_, tables)))
        << "when it is evaluated more often";
    for (const char* column : {"time_s", "rounds", "steps", "status"})
      EXPECT_EQ(watched.table("summary").cell(column), results_.table("summary").cell(column));
  }

  void expect_the_traffic_of_a_dry_run() {
    if (reads_values(experiment_.plan())) return;
    const Results dry = experiment_.dry_run();
    for (const char* table : {"transfers.csv", "communication.csv", "choices.csv"})
      EXPECT_TRUE(dry.files.at(table) == results_.files.at(table)) << table << " of a dry run";
  }

  void expect_a_lossless_codec_to_change_nothing() const {
    if (!plan_.world.has_senders()) return;
    if (const auto& why_idle = world_.strategy.idle_codec) {
      const Settings& settings = plan_.world.devices->strategy(0).settings;
      if (!why_idle(settings, "uplink").empty() || !why_idle(settings, "downlink").empty()) return;
    }
    RandomWorld plain = world_;
    plain.keys.erase("strategy.downlink");
    plain.keys.erase("strategy.uplink");
    plain.keys.erase("strategy.secure_aggregation");
    if (plain.strategy.has(&GraphStrategy::has_own_feedback))
      plain.keys["strategy.uplink"] = "float32";
    // A codec sends running statistics in float32, and its ops could regroup batches.
    plain.keys["network.precision"] = plain.keys["runtime.dtype"] = "float32";
    plain.keys["runtime.batch"] = "false";
    // A sparse codec's indices must take no time and no energy.
    plain.keys["network.bandwidth"] = "unlimited";
    plain.keys["network.latency"] = "50ms";
    plain.keys.erase("network.radio");
    plain.keys.erase("network.backhaul");
    plain.keys.erase("server.edge");
    std::string& devices = plain.keys["devices"];
    for (const std::string_view limit : {"60kbps", "{uniform: [1J, 9J]}"}) {
      for (std::size_t at = 0; (at = devices.find(limit)) != std::string::npos;)
        devices.replace(at, limit.size(), "unlimited");
    }

    RandomWorld coded = plain;
    const Strategy& strategy = world_.strategy;
    const std::array codecs{"float32", "top-k, share: 1", "random-k, share: 1"};
    const bool feeds_back = seed_ % 2 == 0 && !strategy.sends_sub_models() &&
                            !strategy.has(&GraphStrategy::has_own_feedback) &&
                            !strategy.sends_models() && strategy.is_like_fedavg();
    coded.keys["strategy.uplink"] =
        text("{{name: {}, error_feedback: {}}}",
             codecs.at(strategy.as<DelegatingStrategy>() != nullptr ? 0 : seed_ % 3), feeds_back);
    if (strategy.make_server || strategy.as<DelegatingStrategy>() != nullptr) {
      const bool carries_models =
          strategy.make_server || strategy.has(&DelegatingStrategy::gets_models_back);
      // A server's sparse codec carries changes, and their sum rounds differently.
      coded.keys["strategy.downlink"] =
          text("{{name: {}, error_feedback: {}}}", codecs.at(carries_models ? 0 : seed_ % 3),
               feeds_back && strategy.make_server);
    }
    EXPECT_TRUE(are_equal(models_of(Experiment(coded.yaml()).run()),
                          models_of(Experiment(plain.yaml()).run())))
        << "with a lossless codec:\n"
        << coded.yaml();
  }

  void expect_the_same_from_a_shorter_run() {
    const std::string out = experiment_.folder.path("out");
    Assignments sooner;
    if (world_.keys.contains("stop.rounds")) sooner.emplace_back("stop.rounds=2");
    if (world_.keys.contains("stop.time")) sooner.emplace_back("stop.time=11s");
    for (const Assignments& stop : {sooner, Assignments()}) {
      Study({.config_path = experiment_.path(),
             .assignments = stop,
             .out = out,
             .threads = 1,
             .device = "cpu",
             .resume = true,
             .report = false},
            experiment_.catalog, torch_compute())
          .run();
    }
    const Results extended = Results::in_folder(out);
    Files same;
    for (const auto& [path, bytes] : results_.numbers()) same[path] = extended.files.at(path);
    EXPECT_TRUE(are_equal(same, results_.numbers())) << "when a shorter run is extended";
  }

  void expect_executors_to_agree() const {
    const std::array memories{"device", "pinned", "host"};
    expect_agreement(
        {"runtime.batch=auto", "runtime.dtype=float64", "network.precision=float64",
         text("runtime.memory={}", memories.at(seed_ % 3)),
         seed_ % 2 == 0 ? "runtime.batch_memory=1MiB" : "sweep.train.lr=[0.01, 0.002]"},
        1e-9, world_.yaml());
  }

  int seed_;
  RandomWorld world_;
  Experiment experiment_;
  Plan plan_ = experiment_.plan();
  Results results_ = experiment_.run();
};

using LearningWorlds = testing::TestWithParam<int>;

TEST_P(LearningWorlds, KeepEveryProperty) {
  for (const int seed : world_seeds(2 * strategies_drawn(), GetParam(), kParts)) {
    const RandomWorld world = random_world(seed, /*for_dry_run=*/false);
    check_world(world, [&] { WorldUnderTest(seed, world).check(); });
  }
}

TEST(SeldomDrawnWorld, SavesUnscoredPersonalModelsThatLookingDoesNotChange) {
  const Experiment experiment(text(R"(
data: {{name: synthetic, features: [1, 3, 3], classes: 3, examples: 48, test_examples: 12,
       local_test: 0.3, partition: {{kind: file, path: "{}"}}}}
model: {{name: layers, layers: [{{dense: 5}}, batch_norm, relu], sizes: 3}}
devices: {{count: 6, goal: {{own_plus: 1}}, size: 2, step_time: 300ms, uplink: 60kbps}}
strategy: {{name: pfedme, beta: 1, deadline: 12s, period: 12s, inner_steps: 1, lambda: 10,
           downlink: float16, secure_aggregation: true, selection: by-examples}}
train: {{batch_size: full, l2: 0.01, lr: 0.01, steps: 3}}
network: {{bandwidth: 100kbps, latency: 50ms, loss: 0.2, precision: float64}}
runtime: {{batch: true, dtype: float64, kernels: library}}
output: {{models: true}}
evaluate: {{every: 20s}}
stop: {{rounds: 6, time: 30s}}
seed: 3539)",
                                   source_path("tests/data/hands.csv")));
  EXPECT_TRUE(are_equal(models_of(experiment.run()),
                        models_of(experiment.run({"evaluate.every_rounds=1"}))));
}

double length_of(const std::vector<double>& numbers) {
  return std::sqrt(std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), 0.0));
}

/// With l2 at 1, the gradient's length bounds the distance to the optimum.
void expect_to_end_near_the_optimum(const RandomWorld& world) {
  Experiment experiment(world.yaml());
  const Plan plan = experiment.plan();
  ExampleIds all;
  for (DeviceId id = 0; id < plan.world.devices->count(); ++id)
    std::ranges::copy(plan.world.devices->examples(id), std::back_inserter(all));
  const auto slope_at = [&](const std::vector<double>& weights) {
    const Dataset& data = *plan.problem.data;
    return length_of(oracle::Network{{data.shape.channels, data.classes}}.gradient(
        weights, data.train, all, plan.world.devices->train(0).l2));
  };
  const double at_first = slope_at(Script(plan).weights);
  const auto ends_near = [&](const Assignments& assignments) {
    Files models = models_of(experiment.run(assignments));
    // Personal models have optima of their own.
    if (world.strategy.is_personal)
      std::erase_if(models, [](const auto& model) { return !model.first.starts_with("server"); });
    for (const auto& [name, bytes] : models) {
      const double slope =
          slope_at(from_safetensors(bytes, plan.problem.architecture, name).numbers);
      if (std::isnan(slope) || slope >= 0.02 * at_first)
        return testing::AssertionFailure() << name << " has slope " << slope << " of " << at_first;
    }
    return testing::AssertionResult(!models.empty()) << "it diverged";
  };
  if (ends_near({})) return;
  // A hard codec needs smaller steps and more of them. Those do not help a wrong fixed point.
  const char* longer = plan.stop.time == kNever ? "stop.rounds=15000" : "stop.time=4h";
  testing::AssertionResult result = ends_near({"train.lr=0.03", longer});
  // Error feedback delays changes, and a server's momentum then makes each count tenfold.
  if (!result && to_yaml(plan.resolved).find("error_feedback: true") != std::string::npos)
    result = ends_near({"train.lr=0.003", longer});
  EXPECT_TRUE(result);
}

TEST_P(LearningWorlds, EndNearTheOptimumOfAConvexProblem) {
  for (const int seed : world_seeds(strategies_drawn(), GetParam(), kParts)) {
    if (const std::optional<RandomWorld> world = convex_world(seed))
      check_world(*world, [&] { expect_to_end_near_the_optimum(*world); });
  }
}

/// A first BatchNorm layer always measures the same mean and variance here. So any average of what
/// devices have measured lies on the line from 0 and 1 to those, and a step would leave it.
void expect_statistics_to_be_averages(RandomWorld world) {
  world.keys["data"] =
      "{name: synthetic, features: 1, classes: 2, examples: 4, test_examples: 2, noise: 0.1, "
      "partition: {kind: labels, labels: [0], examples: 2}}";
  world.keys["model"] = "{name: layers, layers: [batch_norm, {dense: 2}, relu], sizes: 2}";
  // Half precision would round the statistics off that line.
  std::erase_if(world.keys,
                [](const auto& key) { return key.second.find("float16") != std::string::npos; });
  world.keys["stop"] = world.keys["stop"].starts_with("{time") ? "{time: 20s}" : "{rounds: 20}";
  Experiment experiment(world.yaml());
  const Plan plan = experiment.plan();
  const ExampleIds pair = plan.world.devices->examples(0);
  const double a = plan.problem.data->train.numbers[pair[0]];
  const double b = plan.problem.data->train.numbers[pair[1]];
  const bool is_pooled = world.strategy.has(&ServerLoopStrategy::pools_data) ||
                         world.strategy_name == "federated (opportunistic)";
  for (const auto& [name, bytes] : models_of(experiment.run())) {
    const std::vector<double> numbers =
        from_safetensors(bytes, plan.problem.architecture, name).numbers;
    const double share = numbers.end()[-2] / std::midpoint(a, b);
    ASSERT_GE(share, 0) << name;
    ASSERT_LE(share, 1 + 1e-6) << name;
    // More examples give another unbiased variance.
    if (is_pooled) continue;
    ASSERT_NEAR(numbers.back(), std::lerp(1.0, (a - b) * (a - b) / 2, share), 1e-5) << name;
  }
}

TEST_P(LearningWorlds, OnlyAverageRunningStatistics) {
  const Catalog catalog = extended_catalog();
  for (const int seed : world_seeds(strategies_drawn(), GetParam(), kParts)) {
    std::optional<RandomWorld> world = convex_world(seed);
    // Devices that hold examples out are left with different pairs.
    if (!world || world->strategy.is_personal) continue;
    for (const Parameter& parameter : catalog.strategies.find(world->strategy_name)->parameters) {
      if (parameter.name == "server_lr") world->keys["strategy.server_lr"] = "1.5";
    }
    check_world(*world, [&] { expect_statistics_to_be_averages(*world); });
  }
}

INSTANTIATE_TEST_SUITE_P(Random, LearningWorlds, testing::Range(0, kParts));

}  // namespace
}  // namespace starling::learning_worlds_test
