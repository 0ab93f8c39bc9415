#include "experiments/run/evaluator.h"

#include <algorithm>

namespace starling {
namespace {

/// The control plane waits once this many rows of devices.csv are held in memory.
constexpr std::size_t kMaxPendingRows = 100'000;

}  // namespace

void Evaluator::evaluate() {
  Pending next{.evaluation = {.totals = world_->totals()}};
  decltype(known_) known;
  std::vector<Value> handles;
  for (DeviceId id = 0; id < plan_->nodes(); ++id) {
    if (plan_->is_evaluated(id)) {
      const Device& device = world_->population().at(id);
      const std::pair key(device.model().value.id(), device.goal());
      Value& scores = known[key];
      if (const auto before = known_.find(key); before != known_.end()) scores = before->second;
      world_->graph().set_subject(id);
if (!scores) scores = starling::evaluate(device.model(), {device.goal()});
world_->graph().set_subject({});
      next.scores.emplace_back(next.evaluation.devices.size(), scores);
      handles.push_back(scores);
    } else if (!plan_->write_unevaluated_devices) {
      continue;
    }
    DeviceRecord& row = next.evaluation.devices.emplace_back(
        DeviceRecord{.id = id, .traffic = world_->network().traffic(id)});
    if (const Device* device = world_->population().find(id)) {
      row.steps = device->tally().steps;
      row.flops = device->tally().flops;
    }
  }
  known_ = std::move(known);
  if (world_->graph().is_dry()) next.scores.clear();
  world_->graph().request(handles);

  const Totals& totals = next.evaluation.totals;
  if (made_++ > 1 && !pending_.empty() && pending_.back().evaluation.totals.time == totals.time &&
      pending_.back().evaluation.totals.rounds == totals.rounds) {
    pending_.pop_back();
  }
  const std::size_t rows = next.evaluation.devices.size() + 1;
  pending_.push_back(std::move(next));
  while (!failure_ && pending_.size() > 1 &&
         (is_ready(pending_.front()) || (pending_.size() - 1) * rows > kMaxPendingRows)) {
    record_oldest();
  }
}

std::optional<double> Evaluator::read_accuracy() {
  while (!failure_ && pending_.size() > 1) record_oldest();
  if (failure_) return std::nullopt;
  try {
    read_scores(pending_.front());
  } catch (const RunError&) {
    record_oldest();  // Meets the same error, and keeps it.
    return std::nullopt;
  }
  const std::optional<Scores>& mean = pending_.front().evaluation.mean;
  return mean ? std::optional(mean->accuracy) : std::nullopt;
}

void Evaluator::finish() {
  while (!failure_ && !pending_.empty()) record_oldest();
}

bool Evaluator::is_ready(const Pending& pending) const {
  return std::ranges::all_of(pending.scores, [this](const auto& scored) {
    return world_->graph().is_ready(scored.second);
  });
}

void Evaluator::read_scores(Pending& pending) {
  if (pending.scores.empty()) return;
  std::vector<Value> handles;
  handles.reserve(pending.scores.size());
  for (const auto& [row, handle] : pending.scores) handles.push_back(handle);
  world_->graph().wait(handles);

  Evaluation& evaluation = pending.evaluation;
  // Long doubles, so that the mean of many equal scores is that score.
  long double accuracy = 0;
  long double loss = 0;
  long double f1 = 0;
  for (const auto& [row, handle] : pending.scores) {
    const Scores scores =
        std::any_cast<const std::vector<Scores>&>(world_->graph().read(handle)).front();
    evaluation.devices[row].scores = scores;
    accuracy += scores.accuracy;
    loss += scores.loss;
    f1 += scores.f1;
    evaluation.accuracy_min = std::min(evaluation.accuracy_min.value_or(1), scores.accuracy);
    evaluation.accuracy_max = std::max(evaluation.accuracy_max.value_or(0), scores.accuracy);
  }
  const auto mean = [&](long double sum) { return static_cast<double>(sum / handles.size()); };
  evaluation.mean = {mean(accuracy), mean(loss), mean(f1)};
  pending.scores.clear();
}

void Evaluator::record_oldest() {
  Pending oldest = std::move(pending_.front());
  pending_.pop_front();
  try {
    read_scores(oldest);
  } catch (const RunError& error) {
    failure_ = error;
    last_ = {.totals = oldest.evaluation.totals};
    return;
  }
  last_ = std::move(oldest.evaluation);
  if (last_.mean) best_accuracy_ = std::max(best_accuracy_.value_or(0), last_.mean->accuracy);
  recorder_->record(last_);
}

}  // namespace starling
