// Nothing that a user has is destroyed, or passed off as new.

#include <gtest/gtest.h>

#include "experiments/config/schemas.h"
#include "experiments/results/tables/columns.h"
#include "sim/io/strings.h"
#include "tests/experiments/kept_study.h"
#include "tests/support/assertions.h"

namespace starling::lost_work_test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWalkers = R"(
data: {name: synthetic, features: 8, classes: 3, examples: 120, test_examples: 30}
model: logistic
strategy: gossip
devices: {count: 3, step_time: 1s}
contacts: {kind: random-waypoint, area: [20m, 20m], range: 15m}
stop: {time: 20s}
)";

/// For each key of `output` that decides what is written: its least and its most.
std::vector<std::pair<std::string, std::string>> output_extremes() {
  std::vector<std::pair<std::string, std::string>> extremes;
  const Schema keys = section_schema("output");
  for (const Parameter& key : keys) {
    const std::string start = text("output.{}=", key.name);
    if (key.type == Type::kFlag) extremes.emplace_back(start + "false", start + "true");
    if (key.type == Type::kChoice) extremes.emplace_back(start + "evaluated", start + "all");
  }
  return extremes;
}

Assignments with_every_output(Assignments assignments) {
  for (const auto& [least, most] : output_extremes()) assignments.push_back(most);
  return assignments;
}

/// Without the two that record how the run was made.
std::map<std::string, std::string> files_of_runs(const Results& results) {
  auto files = results.files;
  std::erase_if(files, [](const auto& file) {
    return !file.first.starts_with("runs/") || file.first.ends_with("manifest.json") ||
           file.first.ends_with("config.yaml") || file.first.ends_with(OutputFolder::kLedger);
  });
  return files;
}

std::string path_of(const KeptStudy& study, const std::string& ending) {
  for (const auto& [name, bytes] : study.stored().files) {
    if (name.ends_with(ending)) return study.folder.path("out/" + name);
  }
  throw std::runtime_error("there is no " + ending);
}

TEST(LostWork, ForceSparesAFolderThatHoldsAnInput) {
  KeptStudy study(kSmallFederation);
  const Results before = study.go({"output={models: true, partition: true}"});
  const std::string link = study.folder.path("link.safetensors");
  fs::create_symlink(path_of(study, "server.safetensors"), link);
  for (const std::string& input :
       {"model.init=" + path_of(study, "server.safetensors"), "model.init=" + link,
        text("data.partition={{kind: file, path: {}}}", path_of(study, "partition.csv"))}) {
    EXPECT_TRUE(refuses([&] { study.go({input}, {.force = true}); }, {"this input", "--out"}));
  }
  EXPECT_TRUE(
      refuses([&] { study.go({}, {.config_path = path_of(study, "config.yaml"), .force = true}); },
              {"config.yaml", "this input"}));
  EXPECT_TRUE(refuses([&] { study.go({"model.init=absent"}, {.force = true}); }, {"absent"}));
  EXPECT_TRUE(study.stored().files == before.files);

  // An input that Starling did not write is in no danger.
  const std::string own =
      study.folder.write("out/own.safetensors", before.file("server.safetensors"));
  EXPECT_EQ(study.go({"model.init=" + own}, {.force = true}).file("own.safetensors"),
            before.file("server.safetensors"));
}

TEST(LostWork, ResumingSparesATableThatIsAnInput) {
  KeptStudy study(kWalkers);
  study.go({"output.contacts=true"});
  const std::string trace =
      study.folder.write("out/contacts.csv", "a,b,start,end\n0,1,0,9\n1,2,3,9\n");
  EXPECT_TRUE(refuses(
      [&] {
        study.go({"output.contacts=true", text("contacts={{kind: trace, path: {}}}", trace)},
                 {.resume = true});
      },
      {"this input"}));
}

TEST(LostWork, ResumingWithOtherOutputsKeepsEveryEarlierFile) {
  KeptStudy study(kWalkers);
  const auto extremes = output_extremes();
  const auto only = [&](std::size_t chosen) {
    Assignments assignments;
    for (std::size_t key = 0; key < extremes.size(); ++key)
      assignments.push_back(key == chosen ? extremes[key].second : extremes[key].first);
    return assignments;
  };
  for (std::size_t key = 0; key < extremes.size(); ++key)
    study.go(only(key), {.resume = true, .report = false});
  const Results all = study.go(with_every_output({}), {.out = "all", .report = false});
  EXPECT_TRUE(files_of_runs(study.stored()) == files_of_runs(all));
  EXPECT_EQ(study.stored().file("config.yaml"), all.file("config.yaml"));

  study.before_training = [](const Problem&) { ADD_FAILURE() << "the run is made again"; };
  const Results less = study.go(only(extremes.size()), {.resume = true, .report = false});
  EXPECT_TRUE(files_of_runs(less) == files_of_runs(all));
}

TEST(LostWork, AFinishedRunOutlivesAnAttemptToMakeItAgain) {
  KeptStudy study(kSmallFederation);
  const Results before = study.go({"output.models=true"});
  const auto expect_whole = [&] {
    for (const auto& [name, bytes] : before.files) {
      if (!name.starts_with("runs/") || name.ends_with(OutputFolder::kLedger)) continue;
      EXPECT_TRUE(study.stored().files.at(name) == bytes) << name;
    }
  };
  study.before_training = [](const Problem&) { throw std::runtime_error("broken"); };
  study.go({"output.transfers=true"}, {.resume = true});
  expect_whole();
  study.before_training = [&](const Problem&) { study.interrupt(); };
  EXPECT_THROW(study.go({"output.transfers=true"}, {.resume = true}), Interrupted);
  expect_whole();
  study.before_training = nullptr;
  const Results after = study.go({"output.transfers=true"}, {.resume = true});
  EXPECT_TRUE(files_of_runs(after) ==
              files_of_runs(study.go({"output={models: true, transfers: true}"}, {.out = "both"})));
}

TEST(LostWork, ADryRunReplacesNoResultAndNoCheckpoint) {
  KeptStudy study(kSmallFederation);
  const auto expect_refusal = [&](const Assignments& assignments) {
    const Results before = study.stored();
    EXPECT_TRUE(
        refuses([&] { study.go(assignments, {.dry_run = true, .resume = true}); }, {"dry run"}));
    EXPECT_TRUE(study.stored().files == before.files);
  };
  study.before_training = [&](const Problem&) { study.interrupt(); };
  EXPECT_THROW(study.go(), Interrupted);
  expect_refusal({});
  study.before_training = nullptr;
  study.go({}, {.resume = true});
  expect_refusal({});
  expect_refusal({"stop.rounds=9"});
}

TEST(LostWork, AForcedReportKeepsTheRunsInItsFolder) {
  KeptStudy study(kSmallFederation);
  const Results before = study.go({"output.models=true"});
  const Results other = study.go({"seed=1"}, {.out = "other"});
  const Results after = study.merge({"other"}, {.out = "out", .force = true});
  EXPECT_EQ(after.files.at("summary.csv"), other.files.at("summary.csv"));
  EXPECT_TRUE(files_of_runs(after) == files_of_runs(before));
  EXPECT_TRUE(study.merge({"out"}, {.out = "out"}).numbers() == before.numbers());
}

TEST(LostWork, AnEarlierReportDoesNotStayBesideNewTables) {
  KeptStudy study(kSmallFederation);
  study.go({"sweep.seed=[0]"});
  EXPECT_FALSE(study.go({"sweep.seed=[0, 1]"}, {.resume = true, .report = false})
                   .files.contains("report.html"));
}

TEST(LostWork, EveryNameThatAStudyWritesIsCheckedBeforeTheRuns) {
  KeptStudy study(kWalkers);
  const Assignments everything =
      with_every_output({"sweep.train.lr=[0.1, 0.2]", "evaluate.groups={all: [0, 1, 2]}"});
  std::vector<std::string> names{"figures"};
  for (const auto& [name, bytes] : study.go(everything, {.out = "all"}).files) {
    if (!name.starts_with("runs/") && name != OutputFolder::kLedger) names.push_back(name);
  }
  EXPECT_GT(names.size(), 20);
  for (const std::string& name : names) {
    fs::remove_all(study.folder.path("out"));
    study.folder.write("out/" + name, "mine");
    EXPECT_TRUE(refuses([&] { study.go(everything); }, {name, "did not write"}));
    EXPECT_EQ(study.stored().files, (std::map<std::string, std::string>{{name, "mine"}}));
  }
}

TEST(LostWork, AClashIsFoundBeforeForceRemovesAnything) {
  KeptStudy study(kWalkers);
  study.go();
  study.folder.write("out/contacts.csv", "mine");
  const Results before = study.stored();
  EXPECT_TRUE(
      refuses([&] { study.go({"output.contacts=true"}, {.force = true}); }, {"contacts.csv"}));
  EXPECT_TRUE(study.stored().files == before.files);
  EXPECT_EQ(study.go({}, {.force = true}).files.at("contacts.csv"), "mine");
}

TEST(LostWork, NoColumnOfAnyTableCanBeAModulesScore) {
  std::set<std::string> columns;
  const auto add_columns_of = [&](const Results& results) {
    for (const auto& [name, bytes] : results.files) {
      if (!name.ends_with(".csv")) continue;
      const Table table(bytes);
      columns.insert(table.header().begin(), table.header().end());
    }
  };
  add_columns_of(KeptStudy(kWalkers).go(with_every_output(
      {"sweep={strategy: [gossip, local], devices: [{count: 3, step_time: 1s, compute_watts: 1W}]}",
       "evaluate.groups={all: [0, 1, 2]}", "data.validation=0.2", "data.local_test=0.2"})));
  KeptStudy study(kSmallFederation);
  add_columns_of(study.go({"privacy={level: example, clip: 1, noise: 1}"}));
  add_columns_of(study.go({"strategy={name: hierarchical, edges: 2}"}, {.force = true}));
  EXPECT_TRUE(columns.contains("epsilon") && columns.contains("backhaul_bytes"));

  Layout layout = study.plan().problem.architecture.at(1);
  study.catalog.models.add(
      {"scored"}, ModelMaker([&](const Settings&, Shape, int) { return Architecture({layout}); }));
  const auto check = [&](const std::string& name) {
    layout.metric_names = {name};
    Study({.config_path = study.path(), .assignments = {"model=scored"}, .device = "cpu"},
          study.catalog, torch_compute());
  };
  for (const std::string& column : columns) {
    // A module may compute one of a task's scores itself.
    if (column == "accuracy" || column == "f1" || column == "balanced_accuracy") continue;
    EXPECT_TRUE(refuses([&] { check(column); }, {column, "another name"}));
  }
  for (const char* name : {"accuracy", "auc", "margin", "logit_mean", "group_size"})
    EXPECT_NO_THROW(check(name));
}

TEST(LostWork, AColumnThatIsNotListedIsNoticed) {
  KeptStudy study(kSmallFederation);
  OutputFolder folder(study.folder.path("run"), OutputFolder::IfUsed::kRefuse);
  CsvFile(folder.claim("accuracy.csv"), {"time_s", "novelty"}).commit();
  EXPECT_TRUE(throws([&] { require_listed_columns(folder, study.plan()); }, {"novelty"}));
}

}  // namespace
}  // namespace starling::lost_work_test
