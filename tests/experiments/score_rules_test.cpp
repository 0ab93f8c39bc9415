#include <gtest/gtest.h>

#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/saved_models.h"
#include "tests/support/worlds/catalog_worlds.h"

// A column means one test, whatever the strategy.

namespace starling::score_rules_test {
namespace {

/// Four devices are there from the start, one joins after a minute, and one never comes.
std::string late_joiners(const Experiment& experiment) {
  return text("availability={{kind: trace, path: \"{}\"}}",
              experiment.folder.write(
                  "online.csv", "device,start,end\n0,0,90\n1,0,999\n2,0,999\n3,0,999\n4,60,999\n"));
}

/// Six users, each with two labels and test examples of its own.
std::string users(const Experiment& experiment) {
  std::string rows = "user,a,b,label\n";
  Random random(1);
  for (int row = 0; row < 240; ++row) {
    const int label = ((row % 6) + ((row / 6) % 2)) % 3;
    rows += text("{},{},{},{}\n", row % 6, label + random.uniform(), random.uniform(), label);
  }
  return text("data={{format: csv, path: \"{}\", device: user, partition: natural}}",
              experiment.folder.write("users.csv", rows));
}

/// All start from the same weights, so their first scores can differ only in what they cover.
TEST(Scores, CoverTheSameDevicesAndExamplesUnderEveryStrategy) {
  Experiment experiment(kCommonWorld);
  for (const Assignments& data : std::vector<Assignments>{
           {"devices.goal=own", "data.partition={kind: labels, labels: 2, examples: 12}"},
           {late_joiners(experiment), "devices.goal={cycle: [own, all]}",
            "data.partition={kind: label-count, labels: 1}"},
           {users(experiment), "evaluate.metric=personal_accuracy"}}) {
    const auto alone = [&](const Assignments& more) {
      return experiment.run(data + more + Assignments{"strategy=local", "stop.rounds=1"})
          .table("accuracy");
    };
    const Table usual = alone({});
    int compared = 0;
    for (const auto& [name, strategy, world] : every_strategy(experiment.catalog)) {
      // Some of these devices only serve others.
      const bool all_learn = (strategy->is_evaluated || strategy->make_server) &&
                             (strategy->as<ContactStrategy>() == nullptr ||
                              strategy->as<ContactStrategy>()->partner.empty());
      if (!all_learn || !is_accepted(experiment, data + world)) continue;
      ++compared;
      const bool has_other_start = strategy->needs_public_examples || name == "flexlora";
      const Table expected = has_other_start ? alone(world) : usual;
      const Table scores = experiment.run(data + world).table("accuracy");
      std::vector<std::string> columns{"evaluated"};
      if (name != "per-fedavg")
        columns.insert(columns.end(), {"personal_accuracy", "personal_loss"});
      if (strategy->private_parameters && !strategy->is_evaluated) {
        EXPECT_EQ(scores.cell("accuracy"), "") << name << " has no whole model on its server";
      } else {
        columns.insert(columns.end(), {"accuracy", "accuracy_min", "loss", "f1"});
      }
      for (const std::string& column : columns)
        EXPECT_NEAR(std::stod(scores.cells(column).front()),
                    std::stod(expected.cells(column).front()), 1e-9)
            << name << ", " << column;
    }
    EXPECT_GT(compared, 50);
  }
}

TEST(Scores, AUsersOwnTestIsItsPersonalScore) {
  const Experiment experiment(kCommonWorld);
  const Results alone = experiment.run({users(experiment), "strategy=local", "stop.rounds=60"});
  // Each knows two labels of three.
  EXPECT_LT(alone.total("accuracy"), 0.75);
  EXPECT_GT(alone.total("personal_accuracy"), alone.total("accuracy") + 0.15);
}

TEST(Scores, MeansAreOverTheDevicesThatEvaluateOverNames) {
  const Experiment experiment(kCommonWorld);
  for (const auto& [over, counts] : std::map<std::string, std::vector<double>>{
           {"joined", {4, 4, 5, 5}}, {"online", {4, 4, 5, 4}}, {"all", {6, 6, 6, 6}}}) {
    const Results results = experiment.run(
        {"strategy=gossip", "contacts={kind: random-pairs, every: 10s}", late_joiners(experiment),
         "stop.time=2min", "evaluate={every: 40s, over: " + over + "}"});
    EXPECT_EQ(results.table("accuracy").numbers("evaluated"), counts) << over;
    std::vector<std::string> last =
        results.table("devices").where("time_s", "120").cells("accuracy");
    std::erase(last, "");
    double sum = 0;
    for (const std::string& cell : last) sum += std::stod(cell);
    EXPECT_NEAR(results.total("accuracy"), sum / counts.back(), 1e-9) << over;
  }
}

TEST(Scores, ADeviceJoinsAtItsFirstContactInATrace) {
  const Experiment experiment(kCommonWorld);
  const std::string trace =
      experiment.folder.write("trace.csv", "a,b,start,end\n0,1,0,10\n1,2,50,60\n2,3,90,100\n");
  const Results results =
      experiment.dry_run({"strategy=gossip", text("contacts={{kind: trace, path: \"{}\"}}", trace),
                          "evaluate.every=40s"});
  EXPECT_EQ(results.table("accuracy").numbers("evaluated"), (std::vector<double>{2, 2, 3, 4}));
}

TEST(Scores, EachDeviceCountsWithTheModelThatItWouldUseAndEachGroupHasItsScore) {
  const Results results = Experiment(kCommonWorld)
                              .run({"devices=[{count: 2, strategy: gossip, step_time: 1s}, {count: "
                                    "4, strategy: fedavg, step_time: 100ms}]",
                                    "contacts={kind: random-pairs, every: 2s}",
                                    "server.reach=always", "stop.time=20s"});
  const double server = results.table("devices").where("device", "server").number("accuracy");
  EXPECT_EQ(results.total("group_1_accuracy"), server);
  EXPECT_NE(results.total("group_0_accuracy"), server);
  EXPECT_NEAR(results.total("accuracy"),
              ((2 * results.total("group_0_accuracy")) + (4 * server)) / 6, 1e-9);
}

TEST(PersonalModels, AreTheMainScoreAndAreSavedOrTheStrategyIsRefused) {
  Experiment experiment(kCommonWorld);
  int personal = 0;
  for (const auto& [name, strategy, world] : every_strategy(experiment.catalog)) {
    if (!strategy->is_personal) continue;
    ++personal;
    const Assignments run = world + Assignments{"model.layers=[{dense: 6}, batch_norm, relu]"};
    EXPECT_EQ(experiment.plan(run).evaluation.metrics.main, "personal_accuracy");
    const SavedModels models = saved_models(experiment, run);
    EXPECT_EQ(models.size(), 7) << name;
    EXPECT_NE(models.at("0").numbers, models.at("1").numbers) << name;
    EXPECT_TRUE(refuses([&] { experiment.plan(run + Assignments{"data.local_test=null"}); },
                        {"data.local_test"}));
  }
  EXPECT_GE(personal, 6);
}

TEST(Divergence, AnErrorThatHasGrownHundredfoldIsNoResult) {
  const Experiment experiment(kCommonWorld);
  const Assignments regression{
      "task=regression", "model=logistic", "strategy=fedavg", "stop.rounds=5",
      text("data={{format: csv, label: [wet, warm], normalize: true, path: \"{}\"}}",
           source_path("tests/data/weather.csv"))};
  EXPECT_EQ(experiment.run(regression).table("summary").cell("status"), "ok");
  const Table summary = experiment.run(regression + Assignments{"train.lr=3"}).table("summary");
  EXPECT_EQ(summary.cell("status"), "diverged");
  EXPECT_TRUE(says(summary.cell("error"), {"has grown"}));
}

TEST(Targets, ARunWithOneEvaluatesOftenByDefault) {
  Experiment experiment(kCommonWorld);
  const Assignments timed{"strategy=gossip", "contacts=random-pairs", "stop.time=2h"};
  EXPECT_EQ(experiment.plan(timed).evaluation.every, kNever);
  EXPECT_EQ(experiment.plan(timed + Assignments{"output.target=0.7"}).evaluation.every,
            60 * kSecond);
  EXPECT_EQ(experiment.plan(timed + Assignments{"output.target=0.7", "evaluate.every=1h"})
                .evaluation.every,
            3600 * kSecond);
  EXPECT_EQ(experiment.plan({"strategy=fedavg", "stop={rounds: 300, accuracy: 0.9}"})
                .evaluation.every_rounds,
            3);
}

TEST(Servers, NeedAReachWhereContactsAreTimed) {
  Experiment experiment(kCommonWorld);
  for (const auto& [name, strategy, world] : every_strategy(experiment.catalog)) {
    if (!strategy->make_server || strategy->has(&ServerLoopStrategy::pools_data) ||
        !is_accepted(experiment, world))
      continue;
    const Assignments timed = world + Assignments{"contacts=random-pairs", "stop.time=1min"};
    EXPECT_TRUE(refuses([&] { experiment.plan(timed); }, {"reach: always"})) << name;
    EXPECT_TRUE(is_accepted(experiment, timed + Assignments{"server.reach=always"})) << name;
  }
}

TEST(SavedModels, OfDevicesThatWereNeverScoredAreTheSameInBatches) {
  Experiment experiment(kCommonWorld);
  const Assignments offline{
      "strategy=local",           "contacts={kind: random-pairs, every: 1s}",
      "stop={time: 9s}",          "availability={kind: on-off, mean_on: 2s, mean_off: 6s}",
      "evaluate={over: online}",  "runtime.dtype=float64",
      "network.precision=float64"};
  for (const char* device : {"0", "1", "2"}) {
    const std::vector<double> serial =
        experiment.trained(device, offline + Assignments{"runtime.batch=false"});
    const std::vector<double> batched =
        experiment.trained(device, offline + Assignments{"runtime.batch=true"});
    EXPECT_LT(largest_difference(serial, batched), 1e-9);
  }
}

}  // namespace
}  // namespace starling::score_rules_test
