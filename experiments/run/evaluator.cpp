#include "experiments/run/evaluator.h"

#include <algorithm>
#include <cmath>
#include "sim/log.h"

namespace starling {
namespace {

/// The control plane waits once this many rows of devices.csv are held in memory.
constexpr std::size_t kMaxPendingRows = 100'000;
/// Waiting cuts a batch short, so a batched run holds more.
constexpr std::size_t kMaxDeferredRows = 1'000'000;

/// It must not be alive while a device is made, since training needs the ops that this adds.
class Observing {
 public:
  Observing(Graph& graph, bool observing) : graph_(&graph) { graph.set_observing(observing); }
  ~Observing() { graph_->set_observing(false); }
  Observing(const Observing&) = delete;
  Observing& operator=(const Observing&) = delete;

 private:
  Graph* graph_;
};

/// Each score's mean over the devices that have it. Long doubles, so that the mean of equal scores
/// is that score.
class MeanScores {
 public:
  void add(Scores scores) {
    if (scores.examples == 0) return;
    has_any_ = true;
    for_each_score(scores, [](double score, Sum& sum) {
      if (std::isnan(score)) return;
      sum.total += score;
      ++sum.count;
    });
  }

  std::optional<Scores> value() {
    Scores mean;
    for_each_score(mean, [](double& score, const Sum& sum) {
      score = sum.count == 0 ? NAN : static_cast<double>(sum.total / sum.count);
    });
    return has_any_ ? std::optional(mean) : std::nullopt;
  }

 private:
  struct Sum {
    long double total = 0;
    int count = 0;
  };

  template <class Visit>
  void for_each_score(Scores& scores, const Visit& visit) {
    auto* sum = sums_.begin();
    for (double* score : {&scores.accuracy, &scores.loss, &scores.f1}) visit(*score, *sum++);
    for (double& score : scores.metrics) visit(score, *sum++);
  }

  bool has_any_ = false;
  std::array<Sum, 3 + kMostTaskMetrics> sums_;
};

}  // namespace

Evaluator::Evaluator(const EvaluationPlan& plan, const std::optional<AccountingPlan>& accounting,
                     bool is_deferred, World& world, Recorder& recorder)
    : plan_(&plan), is_deferred_(is_deferred), world_(&world), recorder_(&recorder) {
  if (accounting) accountant_.emplace(accounting->accounting, world.plan().privacy.noise);
}

std::optional<double> Evaluator::value_in(const Evaluation& evaluation,
                                          const std::string& column) const {
  if (const auto extra = evaluation.extras.find(column); extra != evaluation.extras.end())
    return extra->second;
  return evaluation.mean ? plan_->metrics.value(*evaluation.mean, column) : std::nullopt;
}

void Evaluator::ask_for_scores(Pending& pending) {
  decltype(known_) known;
  std::vector<DeviceRecord>& rows = pending.evaluation.devices;
  rows.reserve(plan_->lists_unevaluated_devices ? world_->plan().nodes() : plan_->evaluated.size());
  pending.scores.reserve(plan_->evaluated.size());
  for (const DeviceId id : plan_->evaluated) {
    for (DeviceId other = rows.empty() ? 0 : rows.back().id + 1;
         plan_->lists_unevaluated_devices && other < id; ++other)
      rows.push_back(world_->record_of(other));
    const Device& device = world_->population().at(id);
    const int user = world_->plan().is_server(id) ? -1 : world_->plan().devices->user(id);
    const std::size_t goal = goals_.try_emplace(device.goal(), goals_.size()).first->second;
    const std::tuple key(device.model().value.id(), static_cast<int>(goal), user);
    Value& scores = known[key];
    if (const auto before = known_.find(key); before != known_.end()) scores = before->second;
    if (!scores) {
      std::vector<Labels> label_sets{device.goal()};
      for (const auto& [name, labels] : plan_->label_groups) label_sets.push_back(labels);
      const Observing observing(world_->graph(), is_deferred_);
      world_->graph().set_subject(id);
      scores = starling::evaluate(world_->model_to_score(id), std::move(label_sets), user);
      world_->graph().set_subject({});
    }
    pending.scores.emplace_back(rows.size(), scores);
    rows.push_back(world_->record_of(id));
  }
  for (DeviceId other = rows.empty() ? 0 : rows.back().id + 1;
       plan_->lists_unevaluated_devices && other < world_->plan().nodes(); ++other)
    rows.push_back(world_->record_of(other));
  known_ = std::move(known);
  if (plan_->local_test == 0 || world_->graph().is_dry()) return;
  if (!personal_) personal_.emplace(*world_);
  const Observing observing(world_->graph(), is_deferred_);
  pending.personal = personal_->ask();
}

void Evaluator::ask_for_distances(Pending& pending) {
  const Observing observing(world_->graph(), is_deferred_);
  Aggregator all;
  for (const DeviceId id : plan_->evaluated) all.add(world_->population().at(id).model());
  const Weights centre = *all.take();
  for (const DeviceId id : plan_->evaluated)
    pending.distances.push_back(squared_distance(world_->population().at(id).model(), centre));
}

std::vector<Value> Evaluator::handles_of(const Pending& pending) {
  std::vector<Value> handles = pending.distances;
  for (const auto& [row, handle] : pending.scores) handles.push_back(handle);
  for (const auto& [device, handle] : pending.personal) handles.push_back(handle);
  return handles;
}

void Evaluator::evaluate() {
  Pending next{.evaluation = {.totals = world_->totals()}};
  ask_for_scores(next);
  if (world_->graph().is_dry()) next.scores.clear();
  if (!next.scores.empty() && *plan_->measure_consensus) ask_for_distances(next);
  if (!is_deferred_) world_->graph().request(handles_of(next));

  const Totals& totals = next.evaluation.totals;
  if (made_++ > 1 && !pending_.empty() && pending_.back().evaluation.totals.time == totals.time &&
      pending_.back().evaluation.totals.rounds == totals.rounds) {
    next.metrics = std::move(pending_.back().metrics);
    pending_.pop_back();
  }
  std::ranges::move(world_->take_metrics(), std::back_inserter(next.metrics));
  pending_.push_back(std::move(next));
  while (!failure_ && pending_.size() > 1) {
    if (!is_ready(pending_.front())) {
      if (!holds_too_many_rows()) return;
      if (is_deferred_) {
        log_warning(
            "evaluations are so many that batches are cut short for them, which can change the "
            "rounding; evaluate less often, or set output.devices: evaluated");
      }
    }
    record_oldest();
  }
}

void Evaluator::record_first_if_ready() {
  if (made_ == 1 && !failure_ && !pending_.empty() && is_ready(pending_.front())) record_oldest();
}

bool Evaluator::holds_too_many_rows() const {
  const std::size_t rows = (pending_.size() - 1) * (pending_.back().evaluation.devices.size() + 1);
  return rows > (is_deferred_ ? kMaxDeferredRows : kMaxPendingRows);
}

bool Evaluator::compute_scores() {
  Graph& graph = world_->graph();
  if (graph.is_dry()) return false;
  Pending unrecorded;
  ask_for_scores(unrecorded);
  try {
    graph.wait(handles_of(unrecorded));
  } catch (const RunError&) {
    return false;  // The next evaluation meets the same error, and reports it.
  }
  return true;
}

std::optional<double> Evaluator::read_newest(const std::string& column) {
  while (!failure_ && pending_.size() > 1) record_oldest();
  if (failure_) return std::nullopt;
  try {
    read_scores(pending_.front());
  } catch (const RunError&) {
    record_oldest();  // Meets the same error, and keeps it.
    return std::nullopt;
  }
  return value_in(pending_.front().evaluation, column);
}

void Evaluator::finish() {
  if (is_deferred_ && !failure_ && !world_->graph().is_dry()) world_->graph().leave_to_observers();
  while (!failure_ && !pending_.empty()) record_oldest();
  if (!failure_) record(world_->take_metrics());
}

bool Evaluator::is_ready(const Pending& pending) const {
  const auto is_done = [this](const Value& value) { return world_->graph().is_ready(value); };
  const auto is_known = [&](const LoggedMetric& metric) {
    const auto* lazy = std::get_if<LazyNumber>(&metric.value);
    return lazy == nullptr || world_->graph().is_dry() || is_done(lazy->value);
  };
  return std::ranges::all_of(pending.metrics, is_known) &&
         std::ranges::all_of(pending.scores, is_done, &std::pair<std::size_t, Value>::second) &&
         std::ranges::all_of(pending.personal, is_done, &std::pair<DeviceId, Value>::second) &&
         std::ranges::all_of(pending.distances, is_done);
}

void Evaluator::read_scores(Pending& pending) {
  if (pending.scores.empty() && pending.personal.empty()) return;
  Graph& graph = world_->graph();
  graph.wait(handles_of(pending));
  Evaluation& evaluation = pending.evaluation;
  if (personal_) personal_->read(std::exchange(pending.personal, {}), plan_->metrics, evaluation);
  if (pending.scores.empty()) return;
  const std::size_t groups = plan_->label_groups.size();
  const bool has_devices = !world_->plan().is_server(plan_->evaluated.front());
  std::vector<MeanScores> means(groups + 2);  // The goal, the groups, and validation.
  for (const auto& [row, handle] : pending.scores) {
    const auto& scores = std::any_cast<const std::vector<Scores>&>(graph.read(handle));
    const bool is_validated = scores.size() == means.size() && scores.back().examples > 0;
    evaluation.devices[row].test = &scores.front();
    if (is_validated) evaluation.devices[row].validation = &scores.back();
    // Beside evaluated devices, a server keeps its own row but is not one of them.
    if (has_devices && world_->plan().is_server(evaluation.devices[row].id)) continue;
    for (std::size_t i = 0; i < scores.size(); ++i) means[i].add(scores[i]);
    const std::optional<double> accuracy = plan_->metrics.value(scores.front(), "accuracy");
    if (!accuracy) continue;
    evaluation.accuracy_min = std::min(evaluation.accuracy_min.value_or(*accuracy), *accuracy);
    evaluation.accuracy_max = std::max(evaluation.accuracy_max.value_or(*accuracy), *accuracy);
  }
  evaluation.mean = means.front().value();
  for (std::size_t group = 1; group <= groups; ++group)
    evaluation.groups.push_back(means[group].value());
  evaluation.validation = means.back().value();
  for (const Value& handle : pending.distances) {
    const double squared = std::any_cast<const std::vector<double>&>(graph.read(handle)).front();
    evaluation.consensus_distance = evaluation.consensus_distance.value_or(0) +
                                    (squared / static_cast<double>(pending.distances.size()));
  }
  pending.scores_read = std::exchange(pending.scores, {});
  pending.distances.clear();
}

void Evaluator::record(const std::vector<LoggedMetric>& metrics) {
  Graph& graph = world_->graph();
  for (const auto& [time, device, name, value] : metrics) {
    Metric metric{time, device, name};
    try {
      if (const double* known = std::get_if<double>(&value)) {
        metric.value = *known;
      } else if (!graph.is_dry()) {
        const Value& lazy = std::get<LazyNumber>(value).value;
        metric.value = std::any_cast<const std::vector<double>&>(graph.read(lazy)).front();
      }
    } catch (const RunError& error) {
      // A device whose model has diverged need not end a run, and its row is left empty.
      if (!error.diverged()) {
        failure_ = error;
        return;
      }
    }
    recorder_->record(metric);
  }
}

void Evaluator::record_oldest() {
  Pending oldest = std::move(pending_.front());
  pending_.pop_front();
  record(oldest.metrics);
  if (failure_) {
    last_ = {.totals = oldest.evaluation.totals};
    return;
  }
  try {
    read_scores(oldest);
  } catch (const RunError& error) {
    failure_ = error;
    last_ = {.totals = oldest.evaluation.totals};
    return;
  }
  last_ = std::move(oldest.evaluation);
  if (accountant_)
    last_.extras["epsilon"] =
        accountant_->epsilon(accountant_->most_revealing(last_.totals.noisy_sums));
  for (const char* metric : {"accuracy", "personal_accuracy", plan_->metrics.main.c_str()}) {
    const std::optional<double> score = value_in(last_, metric);
    if (score && (!best_.contains(metric) || reaches(metric, *score, best_[metric])))
      best_[metric] = *score;
  }
  recorder_->record(last_);
  last_.devices = std::vector<DeviceRecord>();
}

}  // namespace starling
