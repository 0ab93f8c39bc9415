#include "models/scoring/task_metrics.h"

#include <algorithm>
#include <cmath>

namespace starling {

bool is_better_higher(const std::string& column) {
  return column == "accuracy" || column == "f1" || column == "balanced_accuracy" ||
         column == "auc" || column == "r2" || column == "personal_accuracy";
}

TaskMetrics TaskMetrics::of(const Dataset& data, const std::vector<std::string>& own_names) {
  switch (data.task) {
    case TaskKind::kClassification:
      if (data.classes == 2) return {{"balanced_accuracy", "auc"}};
      return {{"balanced_accuracy"}};
    case TaskKind::kMultiLabel:
      return {.names = {"balanced_accuracy", "auc"}, .main = "auc"};
    case TaskKind::kRegression:
      return {{"mse", "mae", "r2"}, false, false, false, "mse"};
    case TaskKind::kNextToken:
      return {{"perplexity"}, true, false, false, "perplexity"};
    case TaskKind::kCustom:
      break;
  }
  return {own_names, false, false, false, "loss"};
}

bool TaskMetrics::has(const std::string& column) const {
  return column == "loss" || (column == "accuracy" && has_accuracy) || (column == "f1" && has_f1) ||
         std::ranges::count(names, column) > 0 ||
         std::ranges::count(personal_columns(), column) > 0;
}

std::vector<std::string> TaskMetrics::personal_columns() const {
  if (!has_personal) return {};
  if (!has_accuracy) return {"personal_loss"};
  return {"personal_accuracy", "personal_loss"};
}

std::vector<std::string> TaskMetrics::own_columns() const {
  std::vector<std::string> columns = names;
  std::erase_if(columns,
                [](const std::string& name) { return name == "accuracy" || name == "f1"; });
  return columns;
}

std::optional<double> TaskMetrics::value(const Scores& scores, const std::string& column) const {
  if (!has(column) || is_personal_score(column)) return std::nullopt;
  double found = scores.loss;
  if (const auto name = std::ranges::find(names, column); name != names.end()) {
    found = scores.metrics.at(name - names.begin());
  } else if (column != "loss") {
    found = column == "f1" ? scores.f1 : scores.accuracy;
  }
  return std::isnan(found) ? std::nullopt : std::optional(found);
}

}  // namespace starling
