// A table compares like with like, and claims no more than was measured.

#include <gtest/gtest.h>

#include "sim/io/strings.h"
#include "tests/experiments/kept_study.h"
#include "tests/support/assertions.h"

namespace starling::comparisons_test {
namespace {

using Words = std::vector<std::string>;

/// The columns that hold a mean or a bound, and that have a value in some row.
Words estimates_in(const Table& table) {
  Words columns = table.header();
  std::erase_if(columns, [&](const std::string& column) {
    const bool is_estimate =
        column.ends_with("_mean") || column.ends_with("_low") || column.ends_with("_high");
    return !is_estimate || std::ranges::all_of(table.cells(column), &std::string::empty);
  });
  return columns;
}

TEST(Comparisons, ASettingWithASeedThatIsNotOkHasNoEstimateAtAll) {
  for (const std::string status : {"diverged", "failed"}) {
    KeptStudy study(kSmallFederation);
    study.before_training = [&](const Problem& problem) {
      if (problem.seed != 1 || problem.architecture.largest_size() > 1) return;
      if (status == "diverged") throw Diverged("too large");
      throw std::runtime_error("broken");
    };
    const Results results = study.go({"evaluate.every_rounds=1", "output.target=0.2",
                                      "sweep={model: [logistic, 2nn], seed: [0, 1, 2]}"});
    const Table unstable = results.table("comparison").where("model", "logistic");
    EXPECT_EQ(unstable.number("runs_ok"), 2);
    EXPECT_EQ(unstable.number("runs_" + status), 1);
    EXPECT_EQ(estimates_in(unstable), Words());
    EXPECT_NE(results.table("comparison").where("model", "2nn").cell("accuracy_mean"), "");
    EXPECT_EQ(estimates_in(results.table("differences")), Words());
    EXPECT_TRUE(says(study.printed, {"1 of 3 " + status}));
    EXPECT_TRUE(says(results.file("report.html"), {"1 of 3 " + status}));
  }
}

TEST(Comparisons, SettingsAreMeasuredAgainstTheFirstThatHasMeans) {
  const Table differences = KeptStudy(kSmallFederation)
                                .go({"sweep.train.lr=[3e38, 0.1, 0.2]"}, {.report = false})
                                .table("differences")
                                .where("metric", "accuracy");
  EXPECT_EQ(differences.cells("versus_train.lr"), (Words{"0.1", "0.1"}));
  EXPECT_EQ(differences.cells("difference_mean").front(), "");
  EXPECT_NE(differences.cells("difference_mean").back(), "");
}

TEST(Comparisons, AScoreThatOneSeedLacksHasNoMeanButAnInfiniteOneCounts) {
  StoredStudy study{.index = {.swept_keys = {"seed"}}};
  for (const auto& [accuracy, epsilon] : {std::pair("0.5", "inf"), {"", "2"}}) {
    study.runs.push_back(
        {.swept_values = {std::to_string(study.runs.size())},
         .summary = {{"status", "ok"}, {"accuracy", accuracy}, {"epsilon", epsilon}}});
  }
  const Comparison setting = compare(study).front();
  EXPECT_FALSE(setting.score.mean);
  EXPECT_EQ(setting.optional.at(0).second.mean, std::numeric_limits<double>::infinity());
}

TEST(Comparisons, TheDefaultTargetFollowsTheBestSetting) {
  KeptStudy study(kSmallFederation);
  const Results results =
      study.go({"evaluate.every_rounds=1", "sweep={train.lr: [1e-9, 0.5], seed: [0, 1, 2]}"});
  const Table best = results.table("accuracy").where("train.lr", "0.5");
  const double start = std::ranges::max(best.where("round", "0").numbers("accuracy"));
  const double end = std::ranges::min(best.where("round", "4").numbers("accuracy"));
  const Table comparison = results.table("comparison");
  EXPECT_NEAR(comparison.number("target_accuracy"), start + (0.9 * (end - start)), 0.001);
  EXPECT_EQ(comparison.cells("runs_reaching"), (Words{"0", "3"}));

  const Results idle = study.go({"evaluate.every_rounds=1", "train.lr=1e-9"}, {.force = true});
  EXPECT_EQ(idle.table("comparison").cell("target_accuracy"), "");
}

TEST(Comparisons, ACostToTargetLiesBetweenTwoEvaluations) {
  KeptStudy study(kSmallFederation);
  const Results results = study.go(
      {"evaluate.every_rounds=2", "stop.rounds=12", "output.target=0.6", "sweep.seed=[0, 1, 2]"});
  const Table comparison = results.table("comparison");
  for (const auto& [column, cost] : {std::pair("time_s", "time_{}_target_s"),
                                     {"round", "rounds_{}_target"},
                                     {"bytes_sent", "bytes_{}_target"}}) {
    double at = 0;
    double before = 0;
    for (const char* seed : {"0", "1", "2"}) {
      const Table rows = results.table("accuracy").where("seed", seed);
      const std::vector<double> scores = rows.numbers("accuracy");
      const auto first = std::ranges::find_if(scores, [](double score) { return score >= 0.6; });
      at += rows.numbers(column).at(first - scores.begin()) / 3;
      before += rows.numbers(column).at(first - scores.begin() - 1) / 3;
    }
    const auto cell = [&](const char* word, const char* end) {
      return comparison.number(std::vformat(cost, std::make_format_args(word)) + end);
    };
    EXPECT_DOUBLE_EQ(cell("to", "_mean"), at) << column;
    EXPECT_DOUBLE_EQ(cell("before", "_mean"), before) << column;
    EXPECT_LT(cell("to", "_low"), at) << column;
  }
  EXPECT_TRUE(says(results.file("report.html"), {"(not yet at "}));
}

TEST(Comparisons, ScoresAtTheStartAndTheEndAloneGiveNoCostToTarget) {
  KeptStudy study(kSmallFederation);
  const Table ends =
      study.go({"evaluate.every_rounds=4", "output.target=0.5", "train.lr=1"}).table("comparison");
  EXPECT_EQ(ends.number("runs_reaching"), 1);
  for (const std::string& column : estimates_in(ends))
    EXPECT_EQ(column.find("target"), std::string::npos);

  // This one has two evaluations too, but would have had more.
  const Results stopped =
      study.go({"evaluate.every_rounds=1", "stop.accuracy=0.5", "train.lr=1"}, {.force = true});
  EXPECT_EQ(stopped.table("accuracy").size(), 2);
  EXPECT_EQ(stopped.table("comparison").number("rounds_to_target_mean"), 1);
}

TEST(Comparisons, ATargetThatSomeSeedMissesHasNoMeanCost) {
  KeptStudy study(kSmallFederation);
  Assignments sweep{"evaluate.every_rounds=1", "sweep.seed=[0, 1, 2]"};
  const double most = std::ranges::max(study.go(sweep).table("summary").numbers("best_accuracy"));
  sweep.push_back(text("output.target={}", most));
  const Table comparison = study.go(sweep, {.resume = true}).table("comparison");
  EXPECT_TRUE(comparison.number("runs_reaching") > 0 && comparison.number("runs_reaching") < 3);
  EXPECT_EQ(comparison.cell("time_to_target_s_mean"), "");
}

TEST(Comparisons, NoStrategySharesAStopInRoundsWithAnotherKindOfRound) {
  KeptStudy study(kSmallFederation);
  const std::string usual = study.plan().world.kind_of_round();
  int alike = 0;
  int unlike = 0;
  for (const Description& strategy : study.catalog.strategies.descriptions()) {
    const std::string name = text("'{}'", strategy.name);
    const bool is_federated = [&] {
      try {
        return study.plan({"strategy=" + name}).world.has_server();
      } catch (const InputError&) {
        return false;
      }
    }();
    const std::string contacts = is_federated ? "star" : "ring";
    std::string kind;
    try {
      kind = study.plan({"strategy=" + name, "contacts=" + contacts}).world.kind_of_round();
    } catch (const InputError&) {
      continue;  // It needs another world, such as one without rounds.
    }
    const auto check = [&](const std::string& stop) {
      const std::string sweep = text(
          "sweep.together=[{{strategy: fedavg}}, {{strategy: {}, contacts: {}}}]", name, contacts);
      Study({.config_path = study.path(), .assignments = {sweep, stop}, .device = "cpu"},
            study.catalog, torch_compute());
    };
    EXPECT_NO_THROW(check("stop={time: 9s}")) << name;
    if (kind == usual) {
      EXPECT_NO_THROW(check("stop={rounds: 2}")) << name;
      ++alike;
      continue;
    }
    for (const char* stop : {"stop={rounds: 2}", "stop={rounds: 2, time: 9s}"})
      EXPECT_TRUE(refuses([&] { check(stop); }, {usual, kind, "stop.time"})) << name;
    ++unlike;
  }
  EXPECT_GT(alike, 3);
  EXPECT_GE(unlike, 2);
  EXPECT_TRUE(refuses(
      [&] {
        study.go(
            {"stop.time=9s",
             "sweep.together=[{strategy: fedavg}, {strategy: gossip, contacts: random-pairs}]"});
      },
      {"gossip has no rounds"}));
}

TEST(Comparisons, UnlikeRoundsAreInNoColumnAndOnNoAxis) {
  const Results results =
      KeptStudy(kSmallFederation)
          .go({"devices={count: 4}", "evaluate.every_rounds=1", "output.target=0.4",
               "sweep.together=[{strategy: fedavg, stop.rounds: 4}, "
               "{strategy: fedasync, stop.rounds: 16}]"});
  EXPECT_EQ(results.table("comparison").cells("rounds_to_target_mean"), (Words{"", ""}));
  EXPECT_NE(results.table("comparison").cell("bytes_to_target_mean"), "");
  EXPECT_TRUE(says(results.file("accuracy-time.svg"), {"gradient steps"}));
}

TEST(Comparisons, SettingsWithOtherMainScoresAreComparedByOneThatAllHave) {
  KeptStudy study(kSmallFederation);
  const Results results =
      study.go({"sweep.together=[{data.local_test: 0.2, evaluate.metric: personal_accuracy}, "
                "{data.local_test: 0}]"});
  EXPECT_EQ(results.table("differences").cells("metric").front(), "accuracy");
  EXPECT_NE(results.table("differences").cells("difference_mean").front(), "");
  EXPECT_TRUE(says(study.printed, {"different main scores", "compared by accuracy"}));
}

TEST(Comparisons, BesideAPersonalMainScoreStandsThatOnTheTestSet) {
  KeptStudy study(kSmallFederation);
  const Results results = study.go({"data.local_test=0.2", "evaluate.metric=personal_accuracy"});
  EXPECT_TRUE(says(study.printed, {score_text(results.total("personal_accuracy")), " accuracy",
                                   score_text(results.total("accuracy"))}));
  EXPECT_TRUE(says(results.file("test-set.svg"), {score_text(results.total("accuracy"))}));
}

TEST(Comparisons, AShardSaysWhichSeedsItLacks) {
  KeptStudy study(kSmallFederation);
  const Results results = study.go({"sweep={train.lr: [0.1, 0.2], seed: [0, 1, 2]}"},
                                   {.shard = StudyOptions::Shard{0, 2}});
  EXPECT_EQ(results.table("comparison").cells("runs_missing"), (Words{"1", "2"}));
  EXPECT_EQ(estimates_in(results.table("differences")), Words());
  EXPECT_TRUE(says(study.printed, {"2 of 3 missing", "same seeds"}));
}

TEST(Comparisons, ARunThatEndsBeforeItsStopIsMarked) {
  KeptStudy study(kSmallFederation);
  const Results results =
      study.go({"devices.compute_watts=1W", "sweep.devices.battery=[4J, 1000J]"});
  EXPECT_EQ(results.table("comparison").cells("runs_ended_early"), (Words{"1", "0"}));
  EXPECT_TRUE(says(study.printed, {"1 of 1 ended early"}));
  EXPECT_TRUE(says(results.file("frontier.svg"), {"ended before their stop"}));
}

TEST(Comparisons, MergedFoldersAreOneSettingOnlyIfTheyDifferInTheSeedAlone) {
  KeptStudy study(kSmallFederation);
  study.go({"sweep.seed=[0]"}, {.out = "first"});
  study.go({"sweep.seed=[1]", "output.models=true", "name=other"}, {.out = "second"});
  EXPECT_EQ(study.merge({"first", "second"}).table("comparison").number("runs"), 2);
  for (const std::string change : {"train.lr=0.2", "stop.rounds=3", "data.examples=200",
                                   "devices.count=3", "runtime.dtype=float64"}) {
    study.go({"sweep.seed=[1]", change}, {.out = "second", .force = true});
    EXPECT_TRUE(refuses([&] { study.merge({"first", "second"}, {.force = true}); },
                        {split(change, '=').front(), "not seeds of one setting"}));
  }
}

TEST(Comparisons, MergedSettingsHaveOneTestAndOneStopAndNoHiddenDifference) {
  KeptStudy study(kSmallFederation);
  study.go({"sweep.strategy=[fedavg]"}, {.out = "first"});
  const auto merged_with = [&](const Assignments& assignments) {
    study.go(assignments, {.out = "second", .force = true});
    study.merge({"first", "second"}, {.force = true});
  };
  merged_with({"sweep.strategy=[fedprox]", "train.lr=0.2"});
  EXPECT_TRUE(says(study.printed, {"also differ in train.lr"}));
  for (const std::string change : {"stop.rounds=3", "data.test_examples=30"}) {
    EXPECT_TRUE(refuses([&] { merged_with({"sweep.strategy=[fedprox]", change}); },
                        {split(change, '=').front(), "one question"}));
  }
  EXPECT_TRUE(refuses([&] { merged_with({"sweep.strategy=[fedasync]"}); }, {"stop.rounds"}));
}

TEST(Comparisons, ADryRunGivesWayToTheRealOneInAMerge) {
  KeptStudy study(kSmallFederation);
  study.go({}, {.out = "dry", .dry_run = true});
  const double accuracy = study.go().total("accuracy");
  EXPECT_EQ(study.merge({"dry", "out"}).total("accuracy"), accuracy);
}

}  // namespace
}  // namespace starling::comparisons_test
