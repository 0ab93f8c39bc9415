#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "experiments/config/plan/plan.h"
#include "experiments/results/output_folder.h"
#include "experiments/run/records.h"

namespace starling {

/// A file that shows a run in a viewer. It hears each record when a Recorder does.
class RunView {
 public:
  virtual ~RunView() = default;

  virtual void on_transfer(const Transfer& /*transfer*/) {}
  /// These two come only if OutputPlan::timeline is set.
  virtual void on_contact(const ContactRecord& /*contact*/) {}
  virtual void on_computation(const Computation& /*computation*/) {}
  virtual void on_evaluation(const Evaluation& /*evaluation*/) {}
  virtual void on_metric(const Metric& /*metric*/) {}
  /// A run that failed may have been played on past `result.totals.time`.
  virtual void commit(const RunResult& result) = 0;
};

/// The device's value of the run's main score, if it has one.
std::optional<double> main_score_of(const DeviceRecord& device, const TaskMetrics& metrics);
/// The scores of all devices together that an evaluation has, by their columns in accuracy.csv.
std::map<std::string, double> scores_of(const Evaluation& evaluation, const TaskMetrics& metrics);

/// Those that the plan asks for. Both arguments must outlive them.
std::vector<std::unique_ptr<RunView>> make_views(const Plan& plan, OutputFolder& folder);

/// Keeps the sample that the report replays. The plan's contacts must have a range.
std::unique_ptr<RunView> make_replay_view(const Plan& plan, OutputFolder& folder);

/// Writes an event file with the scores, the traffic and the logged metrics as scalars.
std::unique_ptr<RunView> make_tensorboard_view(const Plan& plan, OutputFolder& folder);

/// Writes timeline.json, in the Trace Event format and in virtual time.
std::unique_ptr<RunView> make_timeline_view(const Plan& plan, OutputFolder& folder);

}  // namespace starling
