#include "experiments/views/run_view.h"

namespace starling {

std::optional<double> main_score_of(const DeviceRecord& device, const TaskMetrics& metrics) {
  if (is_personal_score(metrics.main)) {
    if (!device.personal) return std::nullopt;
    return metrics.main == "personal_loss" ? device.personal->loss : device.personal->accuracy;
  }
  if (device.test == nullptr) return std::nullopt;
  return metrics.value(*device.test, metrics.main);
}

std::map<std::string, double> scores_of(const Evaluation& evaluation, const TaskMetrics& metrics) {
  std::map<std::string, double> scores = evaluation.extras;
  const auto add = [&](const std::string& column, std::optional<double> value) {
    if (value) scores[column] = *value;
  };
  std::vector<std::string> columns = metrics.own_columns();
  columns.insert(columns.end(), {"accuracy", "loss", "f1"});
  for (const std::string& column : columns) {
    if (evaluation.mean) add(column, metrics.value(*evaluation.mean, column));
    if (evaluation.validation && (column == "accuracy" || column == metrics.main))
      add("val_" + column, metrics.value(*evaluation.validation, column));
  }
  add("accuracy_min", evaluation.accuracy_min);
  add("accuracy_max", evaluation.accuracy_max);
  add("consensus_distance", evaluation.consensus_distance);
  add("staleness", evaluation.totals.staleness);
  return scores;
}

std::vector<std::unique_ptr<RunView>> make_views(const Plan& plan, OutputFolder& folder) {
  std::vector<std::unique_ptr<RunView>> views;
  if (plan.output.replay && plan.world.contacts->range())
    views.push_back(make_replay_view(plan, folder));
  if (plan.output.timeline) views.push_back(make_timeline_view(plan, folder));
  if (plan.output.tensorboard) views.push_back(make_tensorboard_view(plan, folder));
  return views;
}

}  // namespace starling
