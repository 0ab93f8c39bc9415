#include <filesystem>

#include <algorithm>
#include <cmath>
#include "experiments/results/comparison.h"
#include "experiments/results/output_folder.h"
#include "experiments/results/tables/csv.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling::output_test {
namespace {

using Words = std::vector<std::string>;

const std::string kSweep = R"(
data: {name: synthetic, examples: 100, test_examples: 10}
devices: {count: 3, size: {uniform: [1, 10]}}
contacts: sequence
output: {transfers: true}
sweep:
  strategy: [gossip, {name: DROppCL, min_bits: 4}]
  seed: [0, 1]
)";

TEST(Output, TablesHaveThePublishedColumnsAfterTheRunAndItsSweptKeys) {
  const std::map<std::string, std::string> published{
      {"summary",
       "status devices time_s rounds contacts contacts_used steps messages bytes_sent "
       "bytes_delivered bytes_wasted payload_bytes accuracy best_accuracy loss"},
      {"accuracy", "time_s round accuracy accuracy_min accuracy_max loss f1 bytes_sent"},
      {"communication", "time_s messages bytes_sent bytes_delivered bytes_wasted"},
      {"devices", "time_s device accuracy loss f1 steps bytes_sent bytes_received"},
      {"transfers", "start_s end_s from to kind size bits bytes outcome"}};
  const Results results = Experiment(kSweep).dry_run();
  for (const auto& [name, columns] : published) {
    const Words header = results.table(name).header();
    EXPECT_EQ(Words(header.begin(), header.begin() + 3), (Words{"run", "strategy", "seed"}));
    for (const std::string& column : split(columns, ' ')) {
      EXPECT_EQ(std::ranges::count(header, column), 1) << name << ' ' << column;
    }
  }
  EXPECT_EQ(results.table("comparison").cells("strategy"),
            (Words{"gossip", "{name: DROppCL, min_bits: 4}"}));
}

TEST(Output, AResolvedConfigRunsAsItIs) {
  const Results first = Experiment(kSweep).dry_run({"strategy=DROppCL", "seed=3"});
  const Results again = Experiment(first.file("config.yaml")).dry_run();
  EXPECT_EQ(again.numbers(), first.numbers());
  EXPECT_EQ(again.file("config.yaml"), first.file("config.yaml"));
}

TEST(Output, TextStaysText) {
  EXPECT_EQ(csv_cells({"=1+1", "-5", "a,\"b\"", 0.1, std::optional<int>()}),
            R"('=1+1,-5,"a,""b""",0.1,)");
}

TEST(Output, IntervalsAreStudents) {
  const Estimate three = estimate({1, 2, 6});
  EXPECT_EQ(three.mean, 3);
  EXPECT_NEAR(three.low.value_or(0), 3 - (4.302653 * std::sqrt(7.0 / 3)), 1e-5);
  EXPECT_NEAR(three.high.value_or(0), 3 + (4.302653 * std::sqrt(7.0 / 3)), 1e-5);
  EXPECT_FALSE(estimate({1}).low);
  EXPECT_DOUBLE_EQ(estimate({1e200, 2e200, 6e200}).high.value_or(0),
                   1e200 * three.high.value_or(0));
}

TEST(Output, AnIntervalEndsWhereItsQuantityDoes) {
  const Estimate bytes = estimate({1, 2, 6}, kNotNegative);
  EXPECT_EQ(bytes.low, 0);
  EXPECT_EQ(bytes.high, estimate({1, 2, 6}).high);
  const StoredRun run;
  EXPECT_EQ(estimate({0.7, 0.9}, limits_of("val_accuracy", run)).high, 1);
  EXPECT_EQ(estimate({2, 9}, limits_of("perplexity", run)).low, 1);
  EXPECT_LT(estimate({0.1, 0.9}, limits_of("r2", run)).low.value_or(0), -1);
  // A module's own "accuracy" may be a percentage.
  EXPECT_EQ(estimate({70, 90}, limits_of("accuracy", run)).high, estimate({70, 90}).high);
}

TEST(Output, OnlyAModulesOwnLossMayBeNegative) {
  const Scratch scratch;
  const StoredRun run{.folder = scratch.path()};
  scratch.write("config.yaml", "task: regression");
  EXPECT_EQ(estimate({1, 9}, limits_of("loss", run)).low, 0);
  scratch.write("config.yaml", "task: custom");
  EXPECT_EQ(estimate({1, 9}, limits_of("loss", run)).low, estimate({1, 9}).low);
}

TEST(Output, AnInfiniteScoreMakesTheMeanInfinite) {
  StoredStudy study{.index = {.swept_keys = {"seed"}}};
  for (const char* score : {"3", "inf", "5"}) {
    study.runs.push_back(
        {.swept_values = {std::to_string(study.runs.size())},
         .summary = {{"status", "ok"}, {"main_metric", "perplexity"}, {"perplexity", score}}});
  }
  const Estimate score = compare(study).front().score;
  EXPECT_EQ(score.mean, std::numeric_limits<double>::infinity());
  EXPECT_FALSE(score.low);
}

TEST(OutputFolder, ResultsGoOnlyWithForceAndOtherFilesNever) {
  const Scratch scratch;
  {
    OutputFolder folder(scratch.path(), OutputFolder::IfUsed::kRefuse);
    CsvFile(folder.claim("runs/a/accuracy.csv"), {"x"}).commit();
    EXPECT_TRUE(refuses([&] { OutputFolder(scratch.path(), OutputFolder::IfUsed::kReplace); },
                        {"another Starling process"}));
  }
  scratch.write("runs/notes.txt", "mine");
  EXPECT_TRUE(
      refuses([&] { OutputFolder(scratch.path(), OutputFolder::IfUsed::kRefuse); }, {"--force"}));
  EXPECT_EQ(contents(scratch.path("runs/a/accuracy.csv")), "x\r\n");
  EXPECT_NO_THROW(OutputFolder(scratch.path(), OutputFolder::IfUsed::kReplace));
  EXPECT_FALSE(std::filesystem::exists(scratch.path("runs/a")));
  EXPECT_EQ(contents(scratch.path("runs/notes.txt")), "mine");

  scratch.write("summary.csv", "mine too");
  EXPECT_TRUE(refuses([&] { OutputFolder(scratch.path(), OutputFolder::IfUsed::kReplace); },
                      {"Starling did not write"}));
}

}  // namespace
}  // namespace starling::output_test
