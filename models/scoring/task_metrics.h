#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/scoring/scores.h"

namespace starling {

/// The columns that `stop` and `evaluate.metric` can name.
inline const std::vector<std::string>& known_metrics() {
  static const std::vector<std::string> names{
      "accuracy", "loss", "f1",         "balanced_accuracy", "auc",          "mse",
      "mae",      "r2",   "perplexity", "personal_accuracy", "personal_loss"};
  return names;
}

/// Whether more of a column is better. All others are losses or errors.
bool is_better_higher(const std::string& column);

/// Whether a column scores devices on the examples that they hold out.
inline bool is_personal_score(const std::string& column) { return column.starts_with("personal_"); }

inline bool reaches(const std::string& column, double score, double target) {
  return is_better_higher(column) ? score >= target : score <= target;
}

/// The scores of a task, by the names of their columns.
struct TaskMetrics {
  /// `own_names` are those of a module that computes its own loss.
  static TaskMetrics of(const Dataset& data, const std::vector<std::string>& own_names);

  /// Nothing if the task has no such column, or the scores no value for it. A personal score is
  /// never among them.
  std::optional<double> value(const Scores& scores, const std::string& column) const;
  bool has(const std::string& column) const;
  /// Those that only some tasks have, which follow the others in each table.
  std::vector<std::string> own_columns() const;
  std::vector<std::string> personal_columns() const;

  std::vector<std::string> names;  ///< Of Scores::metrics.
  bool has_accuracy = true;
  bool has_f1 = true;
  bool has_personal = false;      ///< Devices are scored on examples that they hold out, too.
  std::string main = "accuracy";  ///< What runs are compared by.
};

}  // namespace starling
