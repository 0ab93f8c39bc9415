#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "models/data/dataset.h"

namespace starling {

/// The most that a task has besides those that Scores has a member for.
inline constexpr std::size_t kMostTaskMetrics = 12;

/// A score that the task does not have, or that these examples cannot give, is NaN.
struct Scores {
  double accuracy = 0;
  double loss = 0;  ///< The mean, without the l2 term.
  double f1 = 0;    ///< Of two classes, the second's. Else each label's, weighted by its examples.
  double examples = 0;  ///< Those that have a target. With none, all the others are NaN.
  std::array<double, kMostTaskMetrics> metrics{};  ///< In the order of TaskMetrics::names.
};

/// What a model made of some examples.
struct Predictions {
  std::vector<std::int64_t> labels;  ///< Empty unless the task is classification.
  std::vector<double> losses;        ///< One for each example.
  /// Equally many for each example. With two classes, the second's logit minus the first's, and
  /// with more, none. In regression, the predictions; in multi-label, the logits; in next-token,
  /// the share of its tokens that were right; in a custom task, each of Layout::metric_names.
  std::vector<double> outputs;
  /// How much each counts in a mean, which is the share of its targets that are not left out. It
  /// is empty for a task that leaves none out.
  std::vector<double> weights;

  double weight(std::size_t row) const { return weights.empty() ? 1 : weights[row]; }
};

/// It is empty in classification.
inline std::span<const float> targets_of(const Dataset& data, const Split& split,
                                         ExampleId example) {
  return std::span(split.targets)
      .subspan(split.windows.first_target(example, data.targets_each), data.targets_each);
}

inline std::int64_t counted_targets(std::span<const float> targets) {
  return std::ssize(targets) - std::ranges::count(targets, static_cast<float>(kIgnoredTarget));
}

/// What the examples of other labels are to a score.
enum class OtherLabels : std::uint8_t {
  kAbsent,     ///< They are not part of the task, as for a device's goal.
  kNegatives,  ///< One that is taken for a scored label is a false positive, as for a group.
};

/// Scores the examples whose true label is in `goal`. The model may predict any label.
Scores score(std::span<const Label> truth, const Predictions& predictions, const Labels& goal,
             int classes, OtherLabels others = OtherLabels::kAbsent);
/// The same for any task, with that task's metrics. `examples` are those that were predicted.
Scores score(const Dataset& data, const Split& split, std::span<const ExampleId> examples,
             const Predictions& predictions, const Labels& goal, OtherLabels others);

/// Why a module's own metric cannot have this name. It is empty if it can.
std::string fault_of_metric_name(const std::string& name);

}  // namespace starling
