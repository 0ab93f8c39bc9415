#include "sim/dataflow/executors/lockstep.h"

#include <vector>

namespace starling {

Lockstep::Seat::~Seat() {
  if (has_left_) return;
  const std::scoped_lock lock(all_->mutex_);
  --all_->present_;
  all_->is_interrupted_ = true;
  all_->changed_.notify_all();
}

void Lockstep::Seat::take(const Turn& turn) {
  Waiter waiter{&turn};
  std::unique_lock lock(all_->mutex_);
  all_->waiting_[number_] = &waiter;
  all_->changed_.notify_all();
  // It is always the first run that plays, since a GPU's libraries keep their plans by thread.
  all_->changed_.wait(lock, [&] {
    return waiter.is_done ||
           (all_->waiting_.size() == all_->present_ && all_->waiting_.begin()->first == number_);
  });
  if (!waiter.is_done) all_->play_turn();
  if (waiter.error) std::rethrow_exception(waiter.error);
}

void Lockstep::Seat::finish() {
  std::unique_lock lock(all_->mutex_);
  has_left_ = true;
  --all_->present_;
  all_->changed_.notify_all();
  const std::uint64_t before = all_->checkpoints_;
  all_->changed_.wait(lock, [&] { return all_->present_ == 0 || all_->checkpoints_ > before; });
}

void Lockstep::run_observations() {
  for (std::size_t next = 0;; ++next) {
    std::vector<BatchWindow> windows;
    for (const auto& [seat, waiter] : waiting_) {
      if (next < waiter->turn->observations.size())
        windows.push_back(waiter->turn->observations[next]);
    }
    if (windows.empty()) return;
    run_windows(windows, timer_);
  }
}

void Lockstep::play_turn() {
  bool saves = false;
  for (const auto& [seat, waiter] : waiting_) {
    is_interrupted_ = is_interrupted_ || waiter->turn->is_interrupted;
    saves = saves || waiter->turn->wants_checkpoint;
  }
  std::exception_ptr error;
  try {
    std::vector<BatchWindow> windows;
    for (const auto& [seat, waiter] : waiting_) {
      if (saves || is_interrupted_) waiter->turn->save_checkpoint();
      if (!waiter->turn->window.ops.empty()) windows.push_back(waiter->turn->window);
    }
    if (is_interrupted_) throw Interrupted();
    if (saves) ++checkpoints_;
    run_windows(windows, timer_);
    run_observations();
  } catch (...) {
    error = std::current_exception();
  }
  for (const auto& [seat, waiter] : waiting_) {
    waiter->error = error;
    waiter->is_done = true;
  }
  waiting_.clear();
  changed_.notify_all();
}

}  // namespace starling
