#include <gtest/gtest.h>

#include <cmath>

#include "models/scoring/task_metrics.h"

// The expected values are worked by hand.
namespace starling::scores_test {
namespace {

class Scored {
 public:
  /// `data.test` has the examples' labels or targets.
  Scored(Dataset data, const Predictions& predictions,
         const std::vector<std::string>& own_names = {})
      : metrics_(TaskMetrics::of(data, own_names)) {
    ExampleIds examples;
    for (ExampleId example = 0; example < std::ssize(predictions.losses); ++example)
      examples.push_back(example);
    data.test.labels.resize(examples.size());
    const Labels goal = data.classes == 2 ? Labels{0, 1} : Labels{0};
    scores_ = score(data, data.test, examples, predictions, goal, OtherLabels::kAbsent);
  }

  std::optional<double> find(const std::string& column) const {
    return metrics_.value(scores_, column);
  }
  double operator[](const std::string& column) const { return find(column).value_or(NAN); }

 private:
  TaskMetrics metrics_;
  Scores scores_;
};

TEST(TaskScores, OfTwoClassesCountATieAsHalf) {
  const Scored scored({.classes = 2, .test = {.labels = {0, 0, 0, 1, 1}}},
                      {{0, 0, 1, 1, 1}, {1, 1, 1, 1, 1}, {-2, -1, 3, 3, 0.5}});
  EXPECT_DOUBLE_EQ(scored["accuracy"], 0.8);
  EXPECT_DOUBLE_EQ(scored["balanced_accuracy"], ((2.0 / 3) + 1) / 2);
  EXPECT_DOUBLE_EQ(scored["auc"], 4.5 / 6);
  const Scored one_class({.classes = 2}, {{0, 1}, {1, 1}, {-1, 1}});
  EXPECT_FALSE(one_class.find("auc"));
}

TEST(TaskScores, TheF1OfTwoClassesIsTheSeconds) {
  const Labels truth{0, 0, 0, 1, 1};
  const auto f1 = [&](std::vector<std::int64_t> predicted, const Labels& goal, OtherLabels others) {
    return score(truth, {std::move(predicted), {1, 1, 1, 1, 1}}, goal, 2, others).f1;
  };
  using enum OtherLabels;
  EXPECT_DOUBLE_EQ(f1({0, 0, 0, 0, 0}, {0, 1}, kAbsent), 0);
  EXPECT_DOUBLE_EQ(f1({0, 1, 1, 1, 0}, {0, 1}, kAbsent), 2.0 / 5);
  EXPECT_DOUBLE_EQ(f1({0, 1, 1, 1, 0}, {1}, kAbsent), 2.0 / 3);
  EXPECT_TRUE(std::isnan(f1({0, 1, 1, 1, 0}, {0}, kAbsent)));
  EXPECT_DOUBLE_EQ(f1({0, 0, 1, 1, 1}, {0, 1}, kNegatives), 4.0 / 5);
  EXPECT_DOUBLE_EQ(f1({0, 0, 0, 1, 0}, {0}, kNegatives), 6.0 / 7);
}

TEST(TaskScores, AnExampleCountsByItsTargets) {
  const Scored scored({.classes = 1, .task = TaskKind::kNextToken},
                      {{}, {1, NAN, 6}, {1, NAN, 0}, {1, 0, 0.25}});
  EXPECT_DOUBLE_EQ(scored["loss"], 2);
  EXPECT_DOUBLE_EQ(scored["accuracy"], 0.8);
}

TEST(TaskScores, OfARegressionAreMeansOverItsTargets) {
  const Scored scored({.classes = 1,
                       .test = {.targets = {1, 10, 3, 14}},
                       .task = TaskKind::kRegression,
                       .targets_each = 2},
                      {{}, {0.5, 4.5}, {2, 10, 3, 11}});
  EXPECT_DOUBLE_EQ(scored["mse"], 2.5);
  EXPECT_DOUBLE_EQ(scored["mae"], 1);
  EXPECT_DOUBLE_EQ(scored["r2"], ((1 - (0.5 / 1)) + (1 - (4.5 / 4))) / 2);
  EXPECT_FALSE(scored.find("accuracy"));
}

TEST(TaskScores, OfManyLabelsLeaveOutALabelThatNoExampleHas) {
  const Scored scored({.classes = 1,
                       .test = {.targets = {1, 0, 1, 0, 0, 0}},
                       .task = TaskKind::kMultiLabel,
                       .targets_each = 2},
                      {{}, {1, 1, 1}, {2, -1, -2, 1, -1, -1}});
  EXPECT_DOUBLE_EQ(scored["accuracy"], 4.0 / 6);
  EXPECT_DOUBLE_EQ(scored["f1"], 2.0 / 3);
  EXPECT_DOUBLE_EQ(scored["balanced_accuracy"], 0.75);
  EXPECT_DOUBLE_EQ(scored["auc"], 0.5);
}

TEST(TaskScores, PerplexityIsOfTheMeanLoss) {
  const Scored scored({.classes = 1, .task = TaskKind::kNextToken},
                      {{}, {std::log(2), std::log(8)}, {1, 0.5}});
  EXPECT_DOUBLE_EQ(scored["perplexity"], 4);
  EXPECT_DOUBLE_EQ(scored["accuracy"], 0.75);
}

TEST(TaskScores, AModulesOwnGoByTheirNames) {
  const Scored scored({.classes = 1, .task = TaskKind::kCustom}, {{}, {1, 3}, {5, 0, 7, 1}},
                      {"dice", "accuracy"});
  EXPECT_DOUBLE_EQ(scored["loss"], 2);
  EXPECT_DOUBLE_EQ(scored["dice"], 6);
  EXPECT_DOUBLE_EQ(scored["accuracy"], 0.5);
  EXPECT_NE(fault_of_metric_name("Steps"), "");
}

}  // namespace
}  // namespace starling::scores_test
