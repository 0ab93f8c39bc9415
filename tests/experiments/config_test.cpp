#include <set>

#include "experiments/config/sweep.h"
#include "experiments/config/yaml_reader.h"
#include "experiments/memory/budget.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling::config_test {
namespace {

/// Four lines, so what a test adds starts on line 5.
const std::string kBase = R"(data: {name: synthetic, examples: 100, test_examples: 10}
strategy: gossip
devices: {count: 4}
contacts: sequence
)";

std::function<void()> planning(const std::string& more, const Assignments& assignments = {}) {
  return [=] { Experiment(kBase + more).plan(assignments); };
}

TEST(Config, MistakesAreRefusedWithLineAndRemedy) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases{
      {"train:\n  learning_rte: 0.1", {"test.yaml:6", "did you mean 'lr'"}},
      {"modle: 2nn", {"test.yaml:5", "did you mean 'model'"}},
      {"seed: 1\nseed: 2", {"twice", "5 and 6"}},
      {"stop: {rounds: 1.5}", {"test.yaml:5", "stop.rounds", "whole number"}},
      {"stop: {rounds: ten}", {"'ten'", "whole number"}},
      {"stop: {time: 10}", {"stop.time", "unit"}},
      {"network: {bandwidth: 2}", {"network.bandwidth", "2Mbps"}},
      {"network: {bandwidth: 2mbps}", {"network.bandwidth", "2Mbps"}},
      {"network: {loss: 5}", {"from 0 to 1"}},
      {"train: {lr: .nan}", {"train.lr"}},
      {"train:\n  lr: 0,1", {"'0,1'"}},
      {"train:\n  lr:", {"has no value"}},
      {"train:\n\tlr: 1", {"tabs"}},
      {"---\nseed: 1", {"second YAML document"}},
      {"name: " + std::string(100, '[') + std::string(100, ']'), {"nesting", "limit"}}};
  for (const auto& [mistake, parts] : cases)
    EXPECT_TRUE(refuses(planning(mistake), parts)) << mistake;
}

TEST(Config, MistakesInOptionsNameTheOption) {
  EXPECT_TRUE(refuses(planning("", {"strategy=DropCL"}), {"--set strategy=DropCL", "'DROppCL'"}));
  EXPECT_TRUE(refuses(planning("", {"devices.count=-1"}), {"devices.count", "from 1"}));
  EXPECT_TRUE(refuses(planning("", {"devices.size=11"}), {"from 1 to 10"}));
  EXPECT_TRUE(refuses(planning("", {"devices.power=[1, 2]"}), {"{cycle: [1, 2]}"}));
  EXPECT_TRUE(refuses(planning("", {"seed"}), {"key=value"}));
  EXPECT_TRUE(refuses(planning("", {"contacts=star"}), {"never end"}));
}

TEST(Config, AliasesCannotExplode) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 9; ++i) {
    bomb += text("a{0}: &a{0} [{1}]\n", i, joined(std::vector(10, text("*a{}", i - 1))));
  }
  EXPECT_TRUE(refuses(planning(bomb), {"aliases", "limit"}));
}

TEST(Config, NumbersAndUnitsMeanWhatTheySay) {
  Experiment experiment(kBase + R"(seed: 010
train: {lr: 1e-3}
network: {bandwidth: 2Mbps, latency: 0.24s}
stop: {time: 1d}
runtime: {memory_limit: 4GiB})");
  const Plan plan = experiment.plan();
  EXPECT_EQ(plan.problem.seed, 10);
  EXPECT_EQ(plan.world.devices->train(0).rule.lr, 0.001);
  EXPECT_EQ(plan.world.network.bandwidth, 2'000'000);
  EXPECT_EQ(plan.world.network.latency, 240'000'000);
  EXPECT_EQ(plan.stop.time, 86'400 * kSecond);
  EXPECT_EQ(plan.runtime.memory_limit, 4294967296.0);
}

TEST(Config, WrittenScalarsMeanTheSameInYamlOnePointOne) {
  EXPECT_EQ(to_flow_yaml(parse_yaml("[1e-7, 010, no, '12', 1:30, 2nn]", {})),
            R"([1.0e-07, 10, "no", "12", "1:30", 2nn])");
}

TEST(Config, GroupsMergeCycleAndDraw) {
  Experiment experiment(R"(
data: {name: synthetic, examples: 600, test_examples: 10}
strategy: local
train: {lr: 0.5, l2: 0.1}
contacts: sequence
devices:
  - &base {count: 3, size: {cycle: [2, 3]}, step_time: 1s}
  - {<<: *base, count: 297, power: {uniform: [1, 3]}, train: {lr: 0.25}}
)");
  const Plan plan = experiment.plan();
  ASSERT_EQ(plan.world.devices->count(), 300);
  EXPECT_EQ((std::vector{plan.world.devices->size(1), plan.world.devices->size(2),
                         plan.world.devices->size(3)}),
            (std::vector{3, 2, 2}));
  EXPECT_EQ(plan.world.devices->step_time(299), kSecond);
  EXPECT_EQ(plan.world.devices->train(3).rule.lr, 0.25);
  EXPECT_EQ(plan.world.devices->train(3).l2, 0.1);
  std::set<int> powers;
  std::set<ExampleId> examples;
  for (DeviceId id = 0; id < 300; ++id) {
    powers.insert(plan.world.devices->setup(id).profile.power);
    for (const ExampleId example : plan.world.devices->examples(id)) examples.insert(example);
  }
  EXPECT_EQ(powers, (std::set{1, 2, 3, 10}));
  EXPECT_EQ(examples.size(), 600);
}

TEST(Sweep, SetReplacesTheWholeValueAtItsKey) {
  const Node config = parse_yaml("{strategy: {name: a, x: 1}, devices: [{p: 1}, {p: 2}]}", {});
  const auto with = [&](const std::string& assignment, const std::string& key) {
    return to_flow_yaml(*Sweep(config, {assignment}).config(0).find(key));
  };
  EXPECT_EQ(with("strategy=b", "strategy"), "b");
  EXPECT_EQ(with("strategy.name=b", "strategy"), "{name: b, x: 1}");
  EXPECT_EQ(with("strategy.x=null", "strategy"), "{name: a}");
  EXPECT_EQ(with("devices.1.p=5", "devices"), "[{p: 1}, {p: 5}]");
  EXPECT_TRUE(refuses([&] { with("devices.2.p=5", "devices"); }, {"from 0 to 1"}));
}

TEST(Sweep, EveryCombinationIsARun) {
  const Node config = parse_yaml("sweep: {s.x: [1, 2], s: [a, b]}", {});
  const Sweep sweep(config, {});
  ASSERT_EQ(sweep.size(), 4);
  EXPECT_EQ(to_flow_yaml(sweep.config(1)), "{s: {name: b, x: 1}}");
  EXPECT_EQ(Sweep(config, {"s=c"}).size(), 2);
  EXPECT_TRUE(refuses([&] { Sweep(config, {"sweep.s=[a, a]"}); }, {"twice"}));
}

TEST(Sweep, KeysVaryTogetherAndCombinationsAreExcluded) {
  const Node config = parse_yaml(
      "sweep: {together: [{s: {name: a, x: 1}, t.u: 5}, {s: b}], seed: [0, 1], exclude: [{s: a, "
      "seed: 0}]}",
      {});
  const Sweep sweep(config, {});
  ASSERT_EQ(sweep.size(), 3);
  EXPECT_EQ(sweep.keys(), (std::vector<std::string>{"s", "t.u", "seed"}));
  EXPECT_EQ(to_flow_yaml(sweep.config(0)), "{s: {name: a, x: 1}, seed: 1, t: {u: 5}}");
  EXPECT_EQ(to_flow_yaml(sweep.config(1)), "{s: b, seed: 0}");
  EXPECT_EQ(Sweep(config, {"seed=1"}).size(), 2);
  EXPECT_EQ(Sweep(config, {"seed=0"}).size(), 1);
  EXPECT_TRUE(refuses([&] { Sweep(config, {"sweep.exclude=[{s: c}]"}); }, {"matches no run"}));
}

TEST(Config, AStrategyThatCannotWorkIsRefusedWithTheReason) {
  const std::vector<std::pair<Assignments, std::string>> cases{
      {{"strategy=DROppCL", "model=logistic"}, "several sizes"},
      {{"strategy=Q. Net", "model=logistic"}, "ReLU"},
      {{"strategy=d-psgd"}, "permanent links"},
      {{"strategy=scaffold", "train.optimizer=adam"}, "sgd"},
      {{"strategy=push-sum", "network.loss=0.1"}, "network.loss"},
      {{"strategy={name: gossip, downlink: sign}"}, "no downlink"},
      {{"strategy={name: dropout, uplink: {name: sign, error_feedback: true}}"}, "error_feedback"},
      {{"strategy=choco-sgd", "contacts={kind: regular, degree: 2, fresh: true}"}, "same graph"},
      {{"strategy={name: choco-sgd, uplink: {name: sign, error_feedback: true}}"}, "twice"},
      {{"strategy={name: scaffold, aggregator: median}"}, "no robust aggregator"},
      {{"strategy={name: fedavg, clients_per_round: 1.0}"}, "use fraction"},
      {{"strategy={name: fedavg, clients_per_round: 0.5}"}, "use fraction"},
      {{"strategy={name: fedavg, clients_per_round: 1, fraction: 0.5}"}, "give one"},
      {{"model=lenet"}, "does not suit this data"}};
  for (const auto& [assignments, reason] : cases)
    EXPECT_TRUE(refuses(planning("", assignments), {reason})) << reason;
}

TEST(Config, ARunThatCannotFitIsRefusedAtOnce) {
  const Experiment experiment(kBase);
  EXPECT_TRUE(
      refuses([&] { experiment.dry_run({"runtime.memory_limit=1MiB"}); }, {"memory_limit"}));
}

TEST(Config, TheMemoryEstimateCountsModelsInFlightAndHeldForAggregation) {
  Experiment experiment(R"(
data: {name: synthetic, features: 784, examples: 1000, test_examples: 10}
strategy: fedavg
devices: {count: 1000}
stop: {rounds: 1}
)");
  const auto models_more_with = [&](const std::string& setting) {
    return (budget_memory(experiment.plan({setting}), 1, false).needed -
            budget_memory(experiment.plan(), 1, false).needed) /
           (199'210 * 4);
  };
  EXPECT_EQ(models_more_with("network.latency=1s"), 1000);
  EXPECT_EQ(models_more_with("strategy={name: fedasync, concurrency: 300}"), 300);
  EXPECT_EQ(models_more_with("strategy.aggregator=median"), 5000);
}

TEST(Config, WorkWithoutBoundIsRefusedByAStatedLimit) {
  for (const Assignments& assignments : std::vector<Assignments>{
           {"devices={count: 100000}",
            "contacts={kind: random-waypoint, area: [9m, 9m], range: 30m}"},
           {"devices={count: 100000}", "contacts=complete"},
           {"contacts={kind: random-pairs, every: 1ns}"},
           {"availability={kind: on-off, mean_on: 1ns, mean_off: 1ns}"},
           {"availability={kind: on-off, mean_on: 1ms, mean_off: 1ms}", "stop.time=365d"}}) {
    Assignments timed{"stop.time=1min"};
    timed.insert(timed.end(), assignments.begin(), assignments.end());
    EXPECT_TRUE(refuses(planning("", timed), {"the limit of"})) << assignments.front();
  }
}

}  // namespace
}  // namespace starling::config_test
