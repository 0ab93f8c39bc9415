#include "experiments/run/evaluator.h"

#include <algorithm>
#include <cmath>
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// The control plane waits once this many rows of devices.csv are held in memory.
constexpr std::size_t kMaxPendingRows = 100'000;
/// Waiting cuts a batch short, so a batched run holds more.
constexpr std::size_t kMaxDeferredRows = 1'000'000;

/// It must not be alive while a device is made, since training needs the ops that this adds.
class Observing {
 public:
  Observing(Dataflow& dataflow, bool observing) : dataflow_(&dataflow) {
    dataflow.set_observing(observing);
  }
  ~Observing() { dataflow_->set_observing(false); }
  Observing(const Observing&) = delete;
  Observing& operator=(const Observing&) = delete;

 private:
  Dataflow* dataflow_;
};

/// Each score's mean over the devices that have it. Long doubles, so that the mean of equal scores
/// is that score.
class MeanScores {
 public:
  void add(Scores scores, int devices) {
    if (scores.examples == 0) return;
    has_any_ = true;
    for_each_score(scores, [devices](double score, Sum& sum) {
      if (std::isnan(score)) return;
      sum.total += 1.0L * devices * score;
      sum.count += devices;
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

/// An error that ends this many times as high as it began has blown up.
constexpr double kMostGrowth = 100;

}  // namespace

Evaluator::Evaluator(const EvaluationPlan& plan, const std::optional<AccountingPlan>& accounting,
                     const DifferentialPrivacy* privacy, bool is_deferred, World& world,
                     Recorder& recorder)
    : plan_(&plan),
      is_deferred_(is_deferred),
      privacy_(privacy),
      world_(&world),
      recorder_(&recorder) {
  if (accounting) accountant_.emplace(accounting->accounting, world.plan().privacy.noise);
}

std::optional<double> Evaluator::value_in(const Evaluation& evaluation,
                                          const std::string& column) const {
  if (const auto extra = evaluation.extras.find(column); extra != evaluation.extras.end())
    return extra->second;
  return evaluation.mean ? plan_->metrics.value(*evaluation.mean, column) : std::nullopt;
}

Value Evaluator::scores_of(DeviceId owner, const Labels& goal, KnownScores& known) {
  const std::pair key(world_->model_in_use(owner).value.id(),
                      goals_.try_emplace(goal, goals_.size()).first->second);
  Value& scores = known[key];
  if (const auto before = known_.find(key); before != known_.end()) scores = before->second;
  if (scores) return scores;
  std::vector<Labels> label_sets{goal};
  for (const auto& [name, labels] : plan_->label_groups) label_sets.push_back(labels);
  const Observing observing(world_->dataflow(), is_deferred_);
  world_->dataflow().set_subject(owner);
  scores = starling::evaluate(world_->model_to_score(owner), std::move(label_sets));
  world_->dataflow().set_subject({});
  return scores;
}

void Evaluator::ask_for_further_tests(Pending& pending, DeviceId owner, int devices) {
  if (plan_->further_tests.empty() || world_->dataflow().is_dry()) return;
  FurtherScores& scores = pending.further[world_->model_in_use(owner).value.id()];
  scores.devices += devices;
  if (!scores.handles.empty()) return;
  const Observing observing(world_->dataflow(), is_deferred_);
  world_->dataflow().set_subject(owner);
  const Weights model = world_->model_to_score(owner);
  for (const std::string& name : plan_->further_tests) {
    const std::string set = std::string(kTestSetPrefix) + name;
    scores.handles.push_back(
        score_on(model, shard(*model.space, {.set = set}, model.space->data->count_in(set))));
  }
  world_->dataflow().set_subject({});
}

void Evaluator::read_further_tests(Pending& pending) const {
  for (std::size_t test = 0; test < plan_->further_tests.size(); ++test) {
    MeanScores mean;
    for (const auto& [model, own] : pending.further) {
      mean.add(
          std::any_cast<const std::vector<Scores>&>(world_->dataflow().observe(own.handles[test]))
              .front(),
          own.devices);
    }
    const std::optional<Scores> scores = mean.value();
    for (const std::string& score : plan_->scores_of_further_tests()) {
      if (const auto value = scores ? plan_->metrics.value(*scores, score) : std::nullopt)
        pending.evaluation.extras[plan_->further_tests[test] + "_" + score] = *value;
    }
  }
  pending.further.clear();
}

void Evaluator::ask_for_scores(Pending& pending) {
  const WorldPlan& world = world_->plan();
  KnownScores known;
  int counted = 0;
  pending.scores.reserve(plan_->evaluated.size());
  for (const DeviceId id : plan_->evaluated) {
    // A server keeps its own row, but only devices count in the means.
    const bool is_device = !world.is_server(id);
    if (is_device && !world_->counts_in_means(id, *plan_)) continue;
    pending.scores.push_back({scores_of(id, world_->population().at(id).goal(), known), id,
                              is_device ? 1 : 0, is_device ? world.devices->group_number(id) : 0});
    counted += pending.scores.back().devices;
    if (is_device) ask_for_further_tests(pending, id, 1);
  }
  for (const Audience& audience : plan_->audiences) {
    const auto counts = [&](DeviceId id) { return world_->counts_in_means(id, *plan_); };
    const auto devices = static_cast<int>(std::ranges::count_if(audience.devices, counts));
    counted += devices;
    if (devices == 0 || !plan_->is_evaluated(audience.server)) continue;
    const Value handle = scores_of(audience.server, audience.goal, known);
    pending.scores.push_back({handle, kNobody, devices, audience.group});
    ask_for_further_tests(pending, audience.server, devices);
    if (!plan_->lists_clients_scores) continue;
    for (const DeviceId id : audience.devices) {
      if (counts(id)) pending.scores.push_back({handle, id});
    }
  }
  known_ = std::move(known);
  pending.evaluation.extras["evaluated"] = counted;

  std::vector<DeviceRecord>& rows = pending.evaluation.devices;
  const std::size_t listed =
      plan_->lists_unevaluated_devices ? world.nodes() : plan_->evaluated.size();
  rows.reserve(listed);
  for (std::size_t row = 0; row < listed; ++row)
    rows.push_back(world_->record_of(plan_->lists_unevaluated_devices ? static_cast<DeviceId>(row)
                                                                      : plan_->evaluated[row]));
  if (!plan_->metrics.has_personal || world_->dataflow().is_dry()) return;
  if (!personal_) personal_.emplace(*world_, *plan_);
  const Observing observing(world_->dataflow(), is_deferred_);
  pending.personal = personal_->ask();
}

void Evaluator::ask_for_distances(Pending& pending) {
  const Observing observing(world_->dataflow(), is_deferred_);
  const auto model_of = [this](const Scored& scored) {
    return world_->population().at(scored.node).model();
  };
  Aggregator all;
  for (const Scored& scored : pending.scores) all.add(model_of(scored));
  const Weights centre = *all.take();
  for (const Scored& scored : pending.scores)
    pending.distances.push_back(squared_distance(model_of(scored), centre));
}

std::vector<Value> Evaluator::handles_of(const Pending& pending) {
  std::vector<Value> handles = pending.distances;
  for (const Scored& scored : pending.scores) handles.push_back(scored.handle);
  for (const auto& [device, handle] : pending.personal) handles.push_back(handle);
  for (const auto& [model, own] : pending.further)
    handles.insert(handles.end(), own.handles.begin(), own.handles.end());
  return handles;
}

void Evaluator::evaluate() {
  Pending next{.evaluation = {.totals = world_->totals()}};
  if (privacy_ != nullptr) next.evaluation.totals.noisy_sums = privacy_->spent();
  ask_for_scores(next);
  if (world_->dataflow().is_dry()) next.scores.clear();
  if (!next.scores.empty() && *plan_->measure_consensus) ask_for_distances(next);
  if (!is_deferred_) world_->dataflow().request(handles_of(next));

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
  Dataflow& dataflow = world_->dataflow();
  if (dataflow.is_dry()) return false;
  Pending unrecorded;
  ask_for_scores(unrecorded);
  try {
    dataflow.wait(handles_of(unrecorded));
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
  if (is_deferred_ && !failure_ && !world_->dataflow().is_dry())
    world_->dataflow().leave_to_observers();
  while (!failure_ && !pending_.empty()) record_oldest();
  if (!failure_) record(world_->take_metrics());
}

void Evaluator::note_doubtful_end(bool has_server) const {
  if (!first_scores_ || !last_.mean || last_.totals.rounds == 0) return;
  const std::optional<double> first = plan_->metrics.value(*first_scores_, "loss");
  const std::optional<double> last = plan_->metrics.value(*last_.mean, "loss");
  if (!first || !last) return;
  if (*last == *first && has_server) {
    log_warning(
        "a run's server ends with the loss that it began with, so no update may have arrived. "
        "Check the deadline, the availability and the network");
  } else if (plan_->metrics.has_f1 && *last > kMostGrowth * std::max(*first, 1.0)) {
    log_warning(
        "a run's loss has grown over a hundredfold, so its accuracy is that of a ruined model");
  }
}

/// Only the first and the last scores count, so the verdict does not depend on how often one looks.
/// An accuracy is bounded, and still says something of a model that has been ruined.
std::optional<RunError> Evaluator::blow_up() const {
  const TaskMetrics& metrics = plan_->metrics;
  const std::string error = metrics.has("perplexity") ? "perplexity" : "loss";
  if (!first_scores_ || !last_.mean || metrics.has_f1) return std::nullopt;
  const std::optional<double> first = metrics.value(*first_scores_, error);
  const std::optional<double> last = metrics.value(*last_.mean, error);
  if (!first || !last || *last <= kMostGrowth * std::abs(*first)) return std::nullopt;
  // A start that is nearly perfect may grow a hundredfold and still be good.
  if (const std::optional<double> r2 = metrics.value(*last_.mean, "r2");
      r2 ? *r2 > 1 - kMostGrowth : *last < kMostGrowth)
    return std::nullopt;
  return RunError({kNobody, last_.totals.time},
                  text("its test {} has grown from {:.3g} to {:.3g}", error, *first, *last),
                  /*diverged=*/true);
}

bool Evaluator::is_ready(const Pending& pending) const {
  const auto is_done = [this](const Value& value) { return world_->dataflow().is_ready(value); };
  const auto is_known = [&](const LoggedMetric& metric) {
    const auto* lazy = std::get_if<LazyNumber>(&metric.value);
    return lazy == nullptr || world_->dataflow().is_dry() || is_done(lazy->value);
  };
  return std::ranges::all_of(pending.metrics, is_known) &&
         std::ranges::all_of(pending.scores, is_done, &Scored::handle) &&
         std::ranges::all_of(pending.personal, is_done, &std::pair<DeviceId, Value>::second) &&
         std::ranges::all_of(pending.distances, is_done) &&
         std::ranges::all_of(pending.further, [&](const auto& entry) {
           return std::ranges::all_of(entry.second.handles, is_done);
         });
}

void Evaluator::read_common_scores(Pending& pending) const {
  Evaluation& evaluation = pending.evaluation;
  const std::size_t groups = plan_->label_groups.size();
  std::vector<MeanScores> means(groups + 2);  // The goal, the groups of labels, and validation.
  std::map<int, MeanScores> by_group;
  auto row = evaluation.devices.begin();
  for (const auto& [handle, node, devices, group] : pending.scores) {
    const auto& scores =
        std::any_cast<const std::vector<Scores>&>(world_->dataflow().observe(handle));
    // Most follow the order of the rows.
    if (row == evaluation.devices.end() || row->id != node)
      row = std::ranges::lower_bound(evaluation.devices, node, {}, &DeviceRecord::id);
    if (row != evaluation.devices.end() && row->id == node) {
      row->test = &scores.front();
      if (scores.size() == means.size() && scores.back().examples > 0)
        row->validation = &scores.back();
      ++row;
    }
    if (devices == 0) continue;
    for (std::size_t i = 0; i < scores.size(); ++i) means[i].add(scores[i], devices);
    if (!plan_->scored_groups.empty()) by_group[group].add(scores.front(), devices);
    const std::optional<double> accuracy = plan_->metrics.value(scores.front(), "accuracy");
    if (!accuracy) continue;
    evaluation.accuracy_min = std::min(evaluation.accuracy_min.value_or(*accuracy), *accuracy);
    evaluation.accuracy_max = std::max(evaluation.accuracy_max.value_or(*accuracy), *accuracy);
  }
  evaluation.mean = means.front().value();
  for (std::size_t group = 1; group <= groups; ++group)
    evaluation.groups.push_back(means[group].value());
  evaluation.validation = means.back().value();
  for (auto& [group, mean] : by_group) {
    const std::optional<Scores> scores = mean.value();
    const std::optional<double> score =
        scores ? plan_->metrics.value(*scores, plan_->common_metric) : std::nullopt;
    if (score) evaluation.extras[plan_->column_of_group(group)] = *score;
  }
}

void Evaluator::read_scores(Pending& pending) {
  if (pending.scores.empty() && pending.personal.empty()) return;
  Dataflow& dataflow = world_->dataflow();
  dataflow.wait(handles_of(pending));
  Evaluation& evaluation = pending.evaluation;
  if (personal_) personal_->read(std::exchange(pending.personal, {}), evaluation);
  if (pending.scores.empty()) return;
  read_common_scores(pending);
  read_further_tests(pending);
  for (const Value& handle : pending.distances) {
    const double squared =
        std::any_cast<const std::vector<double>&>(dataflow.observe(handle)).front();
    evaluation.consensus_distance = evaluation.consensus_distance.value_or(0) +
                                    (squared / static_cast<double>(pending.distances.size()));
  }
  pending.scores_read = std::exchange(pending.scores, {});
  pending.distances.clear();
}

void Evaluator::record(const std::vector<LoggedMetric>& metrics) {
  Dataflow& dataflow = world_->dataflow();
  for (const auto& [time, device, name, value] : metrics) {
    Metric metric{time, device, name};
    try {
      if (const double* known = std::get_if<double>(&value)) {
        metric.value = *known;
      } else if (!dataflow.is_dry()) {
        const Value& lazy = std::get<LazyNumber>(value).value;
        metric.value = std::any_cast<const std::vector<double>&>(dataflow.observe(lazy)).front();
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
  if (!first_scores_) first_scores_ = last_.mean;
  if (accountant_)
    last_.extras["epsilon"] =
        accountant_->epsilon(accountant_->most_revealing(last_.totals.noisy_sums));
  for (const char* metric : {"accuracy", "personal_accuracy", plan_->metrics.main.c_str(),
                             plan_->common_metric.c_str()}) {
    const std::optional<double> score = value_in(last_, metric);
    if (score && (!best_.contains(metric) || reaches(metric, *score, best_[metric])))
      best_[metric] = *score;
  }
  recorder_->record(last_);
  last_.devices = std::vector<DeviceRecord>();
}

}  // namespace starling
