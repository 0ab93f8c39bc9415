#include "sim/dataflow/executors/batch_plan.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace starling {
namespace {

class BatchingExecutor final : public Executor {
 public:
  BatchingExecutor(Batching& backend, RunControl& control, Lockstep::Seat& seat,
                   std::int64_t window_bytes)
      : backend_(&backend), control_(&control), seat_(&seat), window_bytes_(window_bytes) {}

  void submit(std::vector<std::unique_ptr<Op>> ops) override {
    std::ranges::move(ops, std::back_inserter(queue_));
    while (window_.length < queue_.size()) {
      if (!try_to_add(*queue_[window_.length]) || window_.bytes >= window_bytes_ ||
          window_.counted_ops == kMostOps)
        run_window();
    }
  }

  void poll() override {
    // Beside other runs, a checkpoint that is only due waits for the next turn.
    if (seat_->is_alone() || control_->interrupt) poll_between_ops(*control_, queue_);
  }

  void poll_now() override {
    if (!control_->interrupt) poll_between_ops(*control_, queue_);
  }

  bool batches() const override { return true; }
  bool is_ready(const Slot& slot) override { return slot.ready; }

  void wait(Slot& slot) override {
    if (!slot.ready && window_.length > 0) run_window();
    if (!slot.ready) throw Interrupted();  // Nothing else leaves a submitted op undone.
  }

 private:
  static constexpr std::size_t kMostOps = std::size_t{1} << 16U;
  /// Progress, checkpoints and interruptions come between windows, so those must not last too long.
  static constexpr std::int64_t kMostStepsInARow = 128;

  /// The front of the queue, as far as it has been measured.
  struct NextWindow {
    std::size_t length = 0;
    std::size_t counted_ops = 0;  ///< Observations are not, so they never decide where it ends.
    std::int64_t bytes = 0;
    /// For each value that it reads or writes, the longest chain of its steps that leads there.
    std::unordered_map<std::uint64_t, std::int64_t> steps_before;
  };

  /// It refuses only training that follows a long chain, so a window ends between two rounds.
  bool try_to_add(const Op& op) {
    if (op.is_observation) {
      ++window_.length;
      return true;
    }
    std::int64_t steps = 0;
    for (const auto& input : op.inputs) {
      const auto known = window_.steps_before.find(input->id);
      if (known != window_.steps_before.end()) steps = std::max(steps, known->second);
    }
    if (const Batching::Kind kind = backend_->kind_of(op);
        kind.priority == Batching::Priority::kTraining) {
      if (steps >= kMostStepsInARow) return false;
      steps += kind.steps;
    }
    const auto count = [this](const Slot& slot, std::int64_t before) {
      if (window_.steps_before.try_emplace(slot.id, before).second) window_.bytes += slot.bytes;
    };
    for (const auto& input : op.inputs) count(*input, 0);
    for (const auto& output : op.outputs) count(*output, steps);
    ++window_.length;
    ++window_.counted_ops;
    return true;
  }

  std::vector<BatchWindow> windows_of_observations(std::span<std::unique_ptr<Op>> ops) const {
    std::vector<BatchWindow> windows;
    while (!ops.empty()) {
      std::unordered_set<std::uint64_t> values;
      std::size_t length = 0;
      for (std::int64_t bytes = 0; length < std::min(ops.size(), kMostOps) && bytes < window_bytes_;
           ++length) {
        for (const auto* slots : {&ops[length]->inputs, &ops[length]->outputs}) {
          for (const auto& slot : *slots) bytes += values.insert(slot->id).second ? slot->bytes : 0;
        }
      }
      windows.push_back({backend_, ops.first(length)});
      ops = ops.subspan(length);
    }
    return windows;
  }

  void run_window() {
    const std::span ops = std::span(queue_).first(window_.length);
    const double progress = ops.back()->progress;
    std::ranges::stable_partition(ops, [](const auto& op) { return !op->is_observation; });
    seat_->take({.window = {backend_, ops.first(window_.counted_ops)},
                 .observations = windows_of_observations(ops.subspan(window_.counted_ops)),
                 .is_interrupted = control_->interrupt,
                 .wants_checkpoint = wants_cut(false),
                 .save_checkpoint = [this] {
                   if (snapshot_taker_ != nullptr) snapshot_taker_->take_snapshot(ids_of(queue_));
                 }});
    queue_.erase(queue_.begin(), queue_.begin() + std::ssize(ops));
    window_ = {};
    control_->progress = progress;
  }

  Batching* backend_;
  RunControl* control_;
  Lockstep::Seat* seat_;
  std::int64_t window_bytes_;
  std::vector<std::unique_ptr<Op>> queue_;
  NextWindow window_;
};

}  // namespace

std::unique_ptr<Executor> make_batching_executor(Batching& backend, RunControl& control,
                                                 Lockstep::Seat& seat, std::int64_t window_bytes) {
  return std::make_unique<BatchingExecutor>(backend, control, seat, window_bytes);
}

}  // namespace starling
