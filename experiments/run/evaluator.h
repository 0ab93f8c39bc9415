#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "devices/privacy/differential_privacy.h"
#include "experiments/run/personal_scores.h"
#include "experiments/run/records.h"
#include "experiments/run/world.h"

namespace starling {

/// Scores the devices without holding up the run: it notes the totals and handles at once, and
/// records each evaluation, in order, when its values are ready. Metrics are recorded with the
/// evaluation that follows them.
class Evaluator {
 public:
  /// Deferred evaluations wait for the training, so that they cannot change its batches.
  Evaluator(const EvaluationPlan& plan, const std::optional<AccountingPlan>& accounting,
            const DifferentialPrivacy* privacy, bool is_deferred, World& world, Recorder& recorder);

  /// Evaluates now. This replaces an evaluation of the same instant and round, except the first.
  void evaluate();
  /// Computes the present scores, and so all the training that they need, but records nothing. An
  /// evaluation of the same models reuses them. Returns whether they could be computed.
  bool compute_scores();
  /// Records the first evaluation if that takes no waiting, so that its rows do not stay in memory
  /// until the next one.
  void record_first_if_ready();
  /// Waits for a column of the newest evaluation. Empty if it has no value there.
  std::optional<double> read_newest(const std::string& column);
  /// Waits for all evaluations and records them.
  void finish();

  /// The first evaluation that could not be made, and why. Later ones are never recorded, so what
  /// is kept does not depend on how far the control plane had run ahead.
  const std::optional<RunError>& failure() const { return failure_; }
  /// Why the last scores show that the run has diverged, although its numbers are still finite.
  std::optional<RunError> blow_up() const;
  /// Warns if the scores of a run that has not diverged are still unlikely to mean what they seem
  /// to.
  void note_doubtful_end(bool has_server) const;
  /// Of that evaluation, or else of the last recorded.
  const Totals& totals() const { return last_.totals; }
  const std::optional<Scores>& scores() const { return last_.mean; }
  const std::optional<Scores>& validation() const { return last_.validation; }
  const std::map<std::string, double>& extras() const { return last_.extras; }
  std::optional<double> last(const std::string& column) const { return value_in(last_, column); }
  const std::map<std::string, double>& best() const { return best_; }

 private:
  /// The scores of one model on one goal.
  struct Scored {
    Value handle;
    DeviceId node = kNobody;  ///< The one in whose row they stand, if any.
    int devices = 0;          ///< That they stand for in the means.
    int group = 0;
  };

  /// The scores of one model on each further test.
  struct FurtherScores {
    std::vector<Value> handles;
    int devices = 0;
  };

  struct Pending {
    Evaluation evaluation;
    std::vector<Scored> scores;
    decltype(scores) scores_read;                    ///< The rows point into these.
    std::map<std::uint64_t, FurtherScores> further;  ///< By model.
    std::vector<Value> distances;                    ///< Of each model from their mean.
    PersonalScorer::Handles personal;
    std::vector<LoggedMetric> metrics;  ///< Those logged since the evaluation before.
  };

  std::optional<double> value_in(const Evaluation& evaluation, const std::string& column) const;
  bool holds_too_many_rows() const;
  using KnownScores = boost::unordered_flat_map<std::pair<std::uint64_t, std::size_t>, Value>;

  Value scores_of(DeviceId owner, const Labels& goal, KnownScores& known);
  void ask_for_scores(Pending& pending);
  void ask_for_further_tests(Pending& pending, DeviceId owner, int devices);
  void read_further_tests(Pending& pending) const;
  void read_common_scores(Pending& pending) const;
  void ask_for_distances(Pending& pending);
  static std::vector<Value> handles_of(const Pending& pending);
  bool is_ready(const Pending& pending) const;
  void read_scores(Pending& pending);
  void record_oldest();
  void record(const std::vector<LoggedMetric>& metrics);

  const EvaluationPlan* plan_;
  bool is_deferred_;
  const DifferentialPrivacy* privacy_;  ///< Null if the run has none.
  World* world_;
  Recorder* recorder_;
  std::optional<PersonalScorer> personal_;  ///< It is made at the first evaluation.
  std::optional<Accountant> accountant_;
  std::deque<Pending> pending_;
  std::int64_t made_ = 0;
  /// The last evaluation's handles by model and goal, so that an unchanged model is scored once.
  KnownScores known_;
  std::map<Labels, std::size_t> goals_;  ///< A number for each.
  Evaluation last_;
  std::optional<Scores> first_scores_;
  std::map<std::string, double> best_;
  std::optional<RunError> failure_;
};

}  // namespace starling
