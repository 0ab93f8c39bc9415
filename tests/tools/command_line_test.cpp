#include <csignal>
#include <thread>

#include <algorithm>
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"
#include "tests/support/files/process.h"

namespace starling::command_line_test {
namespace {

namespace fs = std::filesystem;

class CommandLine : public testing::Test {
 protected:
  CommandLine() {
    here_.write("studies/trace.csv", "a,b,start,end\n0,1,0,9\n");
    here_.write("studies/tiny.yaml", R"(data: {name: synthetic, examples: 40, test_examples: 10}
strategy: gossip
contacts: {kind: trace, path: trace.csv}
)");
  }

  Finished starling(const std::vector<std::string>& arguments) {
    return Process(here_.path(), starling_with(arguments)).wait();
  }

  Scratch here_;
};

TEST_F(CommandLine, AWrongOnlyOrFacetIsRefusedBeforeAnythingIsReplaced) {
  ASSERT_EQ(
      starling({"run", "studies/tiny.yaml", "--set", "sweep={train.lr: [0.1, 0.2], seed: [0]}"})
          .status,
      0);
  ASSERT_EQ(starling({"report", "results/tiny", "--out", "paper"}).status, 0);
  for (const auto& [option, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--only=lr=0.1", "choose from strategy, train.lr"},
           {"--only=train.lr=0.3", "choose from 0.1, 0.2"},
           {"--only=train.lr", "must be KEY=VALUE"},
           {"--facet=seed", "means over seeds"},
           {"--facet=model", "does not sweep"}}) {
    const Finished refused =
        starling({"report", "results/tiny", "--out", "paper", "--force", option});
    EXPECT_EQ(refused.status, 2) << option;
    EXPECT_TRUE(says(refused.err, {cause}));
    EXPECT_TRUE(fs::exists(here_.path("paper/report.html")));
  }
}

TEST_F(CommandLine, RunPrintsATableAndLogsElsewhere) {
  const Finished run = starling({"run", "studies/tiny.yaml"});
  EXPECT_EQ(run.status, 0);
  EXPECT_TRUE(run.out.starts_with("strategy")) << run.out;
  EXPECT_TRUE(says(run.err, {"results are in results/tiny"}));
  EXPECT_EQ(run.err.find('\033'), std::string::npos);
  EXPECT_EQ(Results::in_folder(here_.path("results/tiny")).total("steps"), 2);

  EXPECT_EQ(starling({"run", "studies/tiny.yaml"}).status, 2);
  const Finished forced = starling({"run", "studies/tiny.yaml", "--force", "--quiet"});
  EXPECT_EQ(forced.status, 0);
  EXPECT_EQ(forced.err, "");
}

TEST_F(CommandLine, BadInputAnywhereInASweepRunsNothing) {
  const Finished run =
      starling({"run", "studies/tiny.yaml", "--set", "sweep.devices.size=[1, 99]"});
  EXPECT_EQ(run.status, 2);
  EXPECT_TRUE(says(run.err, {"devices.size", "'99'", "from 1 to 10"}));
  EXPECT_FALSE(fs::exists(here_.path("results")));
  EXPECT_EQ(starling({"run", "missing.yaml"}).status, 2);
  EXPECT_EQ(starling({"run", "studies/tiny.yaml", "--threads", "0"}).status, 2);
  EXPECT_EQ(starling({"run", "studies/tiny.yaml", "--device", "cuda:99"}).status, 2);
}

TEST_F(CommandLine, APathInAnOptionIsRelativeToTheCurrentFolder) {
  EXPECT_EQ(starling({"check", "studies/tiny.yaml", "--set", "contacts.path=trace.csv"}).status, 2);
  const Finished check =
      starling({"check", "studies/tiny.yaml", "--set", "contacts.path=studies/trace.csv", "--set",
                "sweep.seed=[1, 2, 3]"});
  EXPECT_TRUE(says(check.out, {"3 runs", "MiB"}));
}

TEST_F(CommandLine, ANameNeverBecomesAPath) {
  EXPECT_EQ(starling({"run", "studies/tiny.yaml", "--dry-run", "--set", "name=../x"}).status, 0);
  EXPECT_TRUE(fs::exists(here_.path("results/_.._x/summary.csv")));
}

TEST_F(CommandLine, ListsAndDescribes) {
  EXPECT_TRUE(says(starling({"list", "strategies"}).out, {"\nfedavg\n", "\nDROppCL\n"}));
  EXPECT_TRUE(says(starling({"describe", "droppcl"}).out, {"min_bits (default: 16)", "MASS 2023"}));
  EXPECT_TRUE(says(starling({"describe", "gosip"}).err, {"did you mean 'gossip'"}));
  EXPECT_EQ(starling({"list", "things"}).status, 2);
}

TEST_F(CommandLine, AnInterruptKeepsTheRunsThatFinished) {
  Process run(here_.path(), starling_with({"run", "studies/tiny.yaml", "--out", "out", "--set",
                                           "sweep.contacts.repeat=[1, 100000000]"}));
  std::error_code missing;
  while (!std::ranges::any_of(
      fs::directory_iterator(here_.path("out/runs"), missing),
      [](const auto& folder) { return fs::exists(folder.path() / "manifest.json"); }))
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  run.signal(SIGINT);
  EXPECT_EQ(run.wait().status, 130);
  EXPECT_EQ(Results::in_folder(here_.path("out")).table("summary").size(), 1);
}

TEST_F(CommandLine, ASignalEndsARunThatIsInOneLongStep) {
  Process run(here_.path(), starling_with({"run", "studies/tiny.yaml", "--out", "out", "--set",
                                           "model.pretrain={examples: 40, epochs: 1000000}",
                                           "--set", "model.name=2nn"}));
  while (!fs::exists(here_.path("out/runs")))
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  run.signal(SIGTERM);
  EXPECT_EQ(run.wait().status, 130);
}

}  // namespace
}  // namespace starling::command_line_test
