#include "sim/dataflow/distributed/op_history.h"

#include <ctime>

namespace starling {
namespace {

/// Unlike wall time, it does not count what workers do on the same core.
double seconds_of_this_thread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
}

}  // namespace

HistoryTaker::HistoryTaker() : spell_start_(seconds_of_this_thread()) {}

void HistoryTaker::note_cost(std::uint64_t op_id, double seconds) {
  const std::scoped_lock lock(costs_mutex_);
  const auto place = place_of_op_.find(op_id);
  (place == place_of_op_.end() ? later_op_seconds_ : history_.window.ops[place->second].seconds) +=
      seconds;
}

void HistoryTaker::take_down(const Op& op) {
  OpWindow& window = history_.window;
  const auto place = static_cast<int>(window.ops.size());
  place_of_op_[op.id] = place;
  OpWindow::Op& outlined = window.ops.emplace_back(op.origin.device);
  for (const auto& input : op.inputs) outlined.inputs.push_back(place_of_value_.at(input->id));
  outlined.first_output = static_cast<int>(window.values.size());
  for (const auto& output : op.outputs) {
    place_of_value_[output->id] = static_cast<int>(window.values.size());
    window.values.push_back({output->bytes, place});
  }
  outlined.end_of_outputs = static_cast<int>(window.values.size());
  was_found_ready_.resize(window.values.size());
}

void HistoryTaker::end_spell(OpHistory::Spell spell) {
  spell.seconds = seconds_of_this_thread() - spell_start_;
  spell.end_of_ops = static_cast<int>(history_.window.ops.size());
  if (is_full_) {
    later_seconds_ += spell.seconds;
  } else {
    history_.spells.push_back(spell);
  }
}

void HistoryTaker::submit(std::vector<std::unique_ptr<Op>> ops) {
  is_full_ = history_.window.ops.size() >= OpHistory::kMostOps;
  if (!is_full_) {
    const std::scoped_lock lock(costs_mutex_);
    for (const auto& op : ops) take_down(*op);
  }
  end_spell({});
  inner_->submit(std::move(ops));
  spell_start_ = seconds_of_this_thread();
}

bool HistoryTaker::is_ready(const Slot& slot) {
  if (!inner_->is_ready(slot)) return false;
  if (const auto place = place_of_value_.find(slot.id); place != place_of_value_.end())
    was_found_ready_[place->second] = true;
  return true;
}

void HistoryTaker::wait(Slot& slot) {
  const auto place = place_of_value_.find(slot.id);
  if (place == place_of_value_.end() || was_found_ready_[place->second]) return inner_->wait(slot);
  was_found_ready_[place->second] = true;
  end_spell({.waits_for = history_.window.values[place->second].maker});
  inner_->wait(slot);
  spell_start_ = seconds_of_this_thread();
}

OpHistory HistoryTaker::finish() {
  end_spell({});
  const std::scoped_lock lock(costs_mutex_);
  double seconds = 0;
  for (const OpWindow::Op& op : history_.window.ops) seconds += op.seconds;
  for (const OpHistory::Spell& spell : history_.spells) seconds += spell.seconds;
  history_.share_of_run = seconds / (seconds + later_seconds_ + later_op_seconds_);
  return std::move(history_);
}

}  // namespace starling
