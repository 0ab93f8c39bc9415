#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "models/backend/common/test_sample.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

// Modules of the user's own are in tests/python/package/test_package_scores.py.
namespace starling::scoring_rules_test {
namespace {

/// Its models are so wide that 1 MiB holds only a few examples.
const std::string kTwoRounds = R"(
model: {name: layers, layers: [{dense: 4000}, tanh]}
train: {lr: 0.001, batch_size: 16}
strategy: fedavg
devices: {count: 3}
stop: {rounds: 2}
runtime: {dtype: float64}
)";

Assignments settings_of_task(TaskKind task, const Scratch& folder) {
  const std::string weather =
      text("data={{format: csv, path: '{}', label: [wet, warm], validation: 0.2, local_test: 0.3}}",
           source_path("tests/data/weather.csv"));
  std::string words;
  for (int count = 0; count < 150; ++count) words += text("{} ", count * count);
  switch (task) {
    case TaskKind::kClassification:
      return {
          "data={name: synthetic, classes: 2, examples: 90, test_examples: 70, noise: 4, "
          "validation: 0.2, local_test: 0.3}"};
    case TaskKind::kMultiLabel:
    case TaskKind::kRegression:
      return {weather};
    case TaskKind::kNextToken:
      return {text("data={{format: text, path: '{}', window: 8, local_test: 0.3}}",
                   folder.write("words.txt", words)),
              "model={name: char-lstm, embedding: 1000, units: 4}"};
    case TaskKind::kCustom:
      break;
  }
  return {};
}

TEST(ScoringRules, NoScoreDependsOnThePathOrItsChunks) {
  for (std::size_t index = 0; index < kTaskNames.size(); ++index) {
    const auto task = static_cast<TaskKind>(index);
    if (task == TaskKind::kCustom) continue;  // Only Python can make its module.
    Experiment experiment(kTwoRounds);
    Assignments settings = settings_of_task(task, experiment.folder);
    settings.push_back(text("task={}", name_of(task)));
    const TaskMetrics metrics = experiment.plan(settings).evaluation.metrics;
    const Table wanted = experiment.run(settings).table("accuracy");
    for (const char* path :
         {"kernels: library", "batch: true", "batch: true, batch_memory: 1MiB"}) {
      Assignments other = settings;
      other.push_back(text("runtime={{dtype: float64, {}}}", path));
      const Table found = experiment.run(other).table("accuracy");
      for (const std::string& column : known_metrics()) {
        if (!metrics.has(column)) continue;
        EXPECT_LT(largest_difference(found.numbers(column), wanted.numbers(column)), 1e-9)
            << name_of(task) << ", " << path << ": " << column;
      }
    }
  }
}

/// Ten users in a row, with 100 test examples each, of which every tenth has the label 1.
Problem ten_users() {
  Dataset data{.classes = 2};
  data.test.by_user.resize(10);
  for (ExampleId example = 0; example < 1000; ++example) {
    data.test.labels.push_back(example % 10 == 0 ? 1 : 0);
    data.test.by_user[example / 100].push_back(example);
  }
  data.test.index_labels(2);
  return {.data = std::make_shared<const Dataset>(std::move(data))};
}

TEST(TestSample, IsEverythingUnlessItIsAskedFor) {
  Problem problem = ten_users();
  ExampleIds all(1000);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_EQ(TestSample(problem).examples({0, 1}, -1), all);
  EXPECT_EQ(TestSample(problem).examples({0, 1}, 3), problem.data->test.by_user[3]);
  problem.test_examples = 5000;
  EXPECT_EQ(TestSample(problem).examples({0, 1}, -1), all);
}

TEST(TestSample, OfEachLabelComesFromAllUsersWhateverTheSeed) {
  Problem problem = ten_users();
  problem.test_examples_per_label = 8;
  const ExampleIds few = TestSample(problem).examples({0, 1}, -1);
  EXPECT_EQ(few.size(), 16);
  EXPECT_EQ(TestSample(problem).examples({1}, 3).size(), 8);
  problem.seed = 7;
  EXPECT_EQ(TestSample(problem).examples({0, 1}, -1), few);

  problem.test_examples_per_label = 90;
  const ExampleIds many = TestSample(problem).examples({0}, -1);
  for (const ExampleIds& own : problem.data->test.by_user)
    EXPECT_NE(std::ranges::find_first_of(many, own), many.end());
}

TEST(TestSample, OfASizeKeepsTheProportionsOfEachTest) {
  Problem problem = ten_users();
  problem.test_examples = 50;
  const TestSample sample(problem);
  for (const int user : {-1, 3}) {
    const ExampleIds all = sample.examples({0, 1}, user);
    EXPECT_EQ(all.size(), 50);
    EXPECT_GE(sample.most_examples({0, 1}, user), 50);
    // A goal takes its part of the one sample.
    const ExampleIds rare = sample.examples({1}, user);
    EXPECT_EQ(rare.size(), 5);
    EXPECT_TRUE(std::ranges::includes(all, rare));
  }
  EXPECT_TRUE(std::ranges::includes(problem.data->test.by_user[3], sample.examples({0, 1}, 3)));
}

}  // namespace
}  // namespace starling::scoring_rules_test
