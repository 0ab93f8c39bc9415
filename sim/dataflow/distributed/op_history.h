#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <mutex>

#include "sim/dataflow/distributed/placement/op_window.h"
#include "sim/dataflow/executor.h"

namespace starling {

/// The first ops of a run, with the time that each really took.
struct OpHistory {
  static constexpr std::size_t kMostOps = 200'000;

  /// What the control plane does until it next hands over ops, or waits for one.
  struct Spell {
    double seconds = 0;
    int end_of_ops = 0;                  ///< It has then made those before this.
    int waits_for = OpWindow::kEarlier;  ///< It goes on only after this op.
  };

  OpWindow window;
  std::vector<Spell> spells;
  double share_of_run = 1;  ///< By the time that was spent on them and on the control plane.
};

/// Stands between a graph and its executor, and takes down the history.
class HistoryTaker final : public Executor {
 public:
  /// It must be made on the control plane's thread.
  HistoryTaker();
  void watch(Executor& inner) { inner_ = &inner; }

  /// Any thread may call this.
  void note_cost(std::uint64_t op_id, double seconds);
  OpHistory finish();

  void submit(std::vector<std::unique_ptr<Op>> ops) override;
  bool is_ready(const Slot& slot) override;
  void wait(Slot& slot) override;
  void note_read(Slot& slot) override { inner_->note_read(slot); }
  void poll() override { inner_->poll(); }

 private:
  void take_down(const Op& op);
  void end_spell(OpHistory::Spell spell);

  Executor* inner_ = nullptr;
  OpHistory history_;
  bool is_full_ = false;
  double spell_start_;
  double later_seconds_ = 0;  ///< Of the control plane, once it is full.
  boost::unordered_flat_map<std::uint64_t, int> place_of_value_;
  std::vector<bool> was_found_ready_;  ///< By value. Waiting for such a one held nothing up.

  std::mutex costs_mutex_;
  boost::unordered_flat_map<std::uint64_t, int> place_of_op_;
  double later_op_seconds_ = 0;
};

}  // namespace starling
