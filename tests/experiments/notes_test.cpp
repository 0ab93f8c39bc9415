// Warnings and assumptions reach the manifest and the report of the runs that they concern.

#include <gtest/gtest.h>

#include "sim/io/strings.h"
#include "tests/experiments/kept_study.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/catalog_worlds.h"

namespace starling::notes_test {
namespace {

/// For each run, how many of its warnings and assumptions have these words.
std::vector<int> notes_with(const KeptStudy& study, const std::string& words) {
  std::vector<int> counts;
  const StoredStudy stored = StoredStudy::merge({study.folder.path("out")});
  for (const StoredRun& run : stored.runs) {
    int& count = counts.emplace_back();
    for (const auto& notes : {run.manifest.warnings, run.manifest.assumptions}) {
      for (const std::string& note : notes) count += note.find(words) != std::string::npos ? 1 : 0;
    }
  }
  return counts;
}

TEST(Notes, WhatIsLoadedOnceWarnsEveryRunThatUsesIt) {
  KeptStudy study(kSmallFederation);
  const Plan plan = study.plan({"strategy=d-psgd", "contacts=ring"});
  study.catalog.datasets.add({"doubtful"}, [&](const Settings&) {
    log_warning("the data is <doubtful>");
    return *plan.problem.data;
  });
  study.catalog.contacts.add({"doubtful"}, [&](const Settings&) {
    log_warning("the contacts are doubtful");
    return plan.world.contacts;
  });
  study.catalog.models.add({"doubtful"}, ModelMaker([&](const Settings&, Shape, int) {
                             log_warning("the model is doubtful");
                             return plan.problem.architecture;
                           }));
  const Results results =
      study.go({"strategy=d-psgd",
                "sweep={together: [{data: doubtful, contacts: ring}, {contacts: doubtful}, "
                "{model: doubtful, contacts: ring}], seed: [0, 1]}"});
  EXPECT_EQ(notes_with(study, "the data is"), (std::vector{1, 1, 0, 0, 0, 0}));
  EXPECT_EQ(notes_with(study, "the contacts are"), (std::vector{0, 0, 1, 1, 0, 0}));
  EXPECT_EQ(notes_with(study, "the model is"), (std::vector{0, 0, 0, 0, 1, 1}));
  EXPECT_TRUE(
      says(results.file("report.html"), {"the data is &#60;doubtful&#62;", "the model is"}));
}

TEST(Notes, AWarningFromAnyThreadOrRankReachesItsOwnRunAlone) {
  KeptStudy study(kSmallFederation);
  study.before_training = [](const Problem& problem) {
    log_warning(text("seed {} trains", problem.seed));
  };
  const Assignments sweep{"sweep.seed=[0, 1]"};
  const Results alone = study.go(sweep, {.warnings = {"it is said of all"}});
  for (StudyOptions options : {StudyOptions{.threads = 2}, StudyOptions{.threads = 6},
                               StudyOptions{.threads = 4, .device = "cpu,cpu", .split = true}}) {
    options.force = true;
    options.warnings = {"it is said of all"};
    const Results results = study.go(sweep, options);
    EXPECT_EQ(notes_with(study, "seed 0"), (std::vector{1, 0}));
    EXPECT_EQ(notes_with(study, "seed 1"), (std::vector{0, 1}));
    EXPECT_EQ(notes_with(study, "of all"), (std::vector{1, 1}));
    for (const char* file : {"notes.json", "report.html"})
      EXPECT_TRUE(results.file(file) == alone.file(file)) << file;
  }
}

TEST(Notes, AStoredWarningIsSaidAgainWithItsResults) {
  KeptStudy study(kSmallFederation);
  study.go({}, {.warnings = {"it was said then"}});
  CapturedLog log;
  study.merge({"out"});
  EXPECT_EQ(log.take().front(),
            (std::pair<std::string, std::string>("warning", "it was said then")));
}

TEST(Notes, ARunNamesTheAssumptionsThatItMakes) {
  KeptStudy study(kSmallFederation);
  const Results results = study.go(
      {"stop={time: 5s}",
       "sweep.together=[{strategy: fedavg}, {strategy: d-psgd, contacts: ring}, "
       "{strategy: gossip, contacts: random-pairs}, "
       "{strategy: gossip, contacts: {kind: random-pairs, duration_known: false}}, "
       "{strategy: gossip, contacts: {kind: random-pairs, duration_known: {error: 0.3}}}]"},
      {.dry_run = true});
  EXPECT_EQ(notes_with(study, "A server always reaches"), (std::vector{1, 0, 0, 0, 0}));
  EXPECT_EQ(notes_with(study, "Devices know exactly"), (std::vector{0, 0, 1, 0, 0}));
  EXPECT_EQ(notes_with(study, "Devices do not know"), (std::vector{0, 0, 0, 1, 0}));
  EXPECT_EQ(notes_with(study, "an error of 0.3"), (std::vector{0, 0, 0, 0, 1}));
  EXPECT_TRUE(says(results.file("report.html"), {"A server always reaches", "know exactly"}));
}

TEST(Notes, TellOfScoresThatWouldMislead) {
  Experiment experiment(kCommonWorld);
  const Assignments usual{"strategy={name: fedavg}", "stop.rounds=3", "devices.step_time=1s"};
  for (const auto& [keys, words] : std::vector<std::pair<Assignments, std::string>>{
           {{"strategy.deadline=1ms"}, "no update may have arrived"},
           {{"model=logistic", "devices={count: 3}", "train.lr=1e5",
             "faults={share: 0.7, kind: flip-signs}"},
            "a ruined model"},
           {{"strategy=ditto", "data.local_test=0.3", "privacy={level: client, clip: 1, noise: 1}"},
            "train without noise"}}) {
    EXPECT_EQ(experiment.run(usual).file("/manifest.json").find(words), std::string::npos);
    EXPECT_NE(experiment.run(usual + keys).file("/manifest.json").find(words), std::string::npos)
        << words;
  }
}

}  // namespace
}  // namespace starling::notes_test
