#include <gtest/gtest.h>

#include <cstdlib>

#include "models/backend/torch/kernels/compute.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/agreement.h"

namespace starling::tasks_test {
namespace {

const std::string kWeather = text(R"(
task: regression
data: {{format: csv, path: "{}", label: [wet, warm], validation: 0.2}}
model: {{name: layers, layers: [{{dense: 6}}, relu]}}
train: {{lr: 0.1, batch_size: 4}}
strategy: fedavg
devices: {{count: 3}}
evaluate: {{every_rounds: 1}}
stop: {{rounds: 12}}
runtime: {{dtype: float64}}
output: {{models: true}}
)",
                                  source_path("tests/data/weather.csv"));

TEST(Tasks, ARegressionIsStoppedAndComparedByItsError) {
  const Experiment experiment(kWeather);
  const Results whole = experiment.run();
  const std::vector<std::string> errors = whole.table("accuracy").cells("mse");
  EXPECT_LT(std::stod(errors.back()), 0.6 * std::stod(errors.front()));
  EXPECT_EQ(whole.table("summary").cell("accuracy"), "");
  EXPECT_EQ(whole.table("summary").cell("main_metric"), "mse");
  EXPECT_EQ(whole.table("comparison").cell("mse_mean"), errors.back());
  EXPECT_EQ(whole.table("comparison").cell("val_mse_mean"), whole.table("summary").cell("val_mse"));
  EXPECT_NE(whole.table("summary").cell("val_mse"), errors.back());
  const auto least =
      std::ranges::min(errors, {}, [](const std::string& cell) { return std::stod(cell); });
  EXPECT_EQ(whole.table("summary").cell("best_mse"), least);

  const Results stopped = experiment.run({"stop.mse=" + errors[2]});
  EXPECT_EQ(stopped.total("rounds"), 2);
  EXPECT_EQ(stopped.table("comparison").number("rounds_to_target_mean"), 2);
  const Results by_r2 = experiment.run(
      {"evaluate.metric=r2", "output.target=" + whole.table("accuracy").cells("r2")[3]});
  EXPECT_EQ(by_r2.table("comparison").number("rounds_to_target_mean"), 3);
}

TEST(Tasks, ASweepOverTasksKeepsTheColumnsOfEach) {
  const Table summary =
      Experiment(kWeather).run({"sweep.task=[regression, multi-label]"}).table("summary");
  EXPECT_NE(summary.cells("r2").front(), "");
  EXPECT_GT(std::stod(summary.cells("auc").back()), 0.6);
}

TEST(Tasks, AgreeOnEveryExecutor) {
  for (const char* task : {"task=regression", "task=multi-label"})
    expect_agreement({task, "stop.rounds=2"}, 1e-9, kWeather);
}

TEST(Tasks, RunsSideBySideKeepTheirOwnLossAndFrozenTensors) {
  expect_agreement({"stop.rounds=2", "model.freeze=[0.*]",
                    "sweep={seed: [0, 1], task: [regression, multi-label], train.lr: [0.1, 0.2]}"},
                   1e-9, kWeather);
}

TEST(Tasks, WhatNeedsClassesOrAnotherScoreIsRefused) {
  Experiment experiment(kWeather);
  for (const auto& [assignment, cause] : std::map<std::string, std::string>{
           {"stop.accuracy=0.5", "only loss, mse, mae, r2"},
           {"evaluate.metric=auc", "needs the score auc"},
           {"output.target_accuracy=0.5", "give only output.target"},
           {"faults.share=0.4", "use flip-signs or noise"},
           {"evaluate.groups={all: [0]}", "needs task: classification"},
           {"strategy=opportunistic", "by the labels that they hold"},
           {"model=char-lstm", "needs task: next-token"},
           {"task=custom", "needs an exported module"},
           {"model.freeze=['*']", "leaves no parameter to train"}}) {
    EXPECT_TRUE(refuses([&] { experiment.plan({assignment}); }, {cause})) << assignment;
  }
}

/// Only Python can export a module, so tests/python/inputs/test_exported.py calls this with its
/// own.
TEST(Exported, AgreesOnTheStandIn) {
  const char* config = std::getenv("STARLING_EXPORTED_CONFIG");  // NOLINT(concurrency-mt-unsafe)
  if (config == nullptr) GTEST_SKIP() << "STARLING_EXPORTED_CONFIG names no config";
  const std::unique_ptr<Experiment> experiment = Experiment::from_file(config);
  add_torch_models(experiment->catalog.models);
  expect_near(experiment->run_with(gpu_under_test(), {}), experiment->run(),
              experiment->plan().problem.architecture, 1e-8);
}

}  // namespace
}  // namespace starling::tasks_test
