#include "sim/dataflow/executors/windows.h"

#include <chrono>
#include <unordered_map>
#include "sim/dataflow/executors/batch_plan.h"
#include "sim/dataflow/executors/op_run.h"

namespace starling {
namespace {

class WindowRun {
 public:
  explicit WindowRun(std::span<const BatchWindow> windows) : windows_(windows) {
    for (const BatchWindow& window : windows) take(window);
  }

  void run(const BatchTimer& timer) {
    const std::vector<PlannedBatch> batches = plan_batches(planned_);
    for (const PlannedBatch& batch : batches) {
      const auto start = std::chrono::steady_clock::now();
      run_batch(batch);
      const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
      if (timer) timer(planned_[batch.front()].code, batch.size(), spent.count());
    }
    pass_on(settle());
  }

 private:
  /// An op, and what is kept of it once it has run, to pass on a failure that is found later.
  struct Entry {
    std::unique_ptr<Op> op;
    Batching* backend = nullptr;
    std::uint64_t id = 0;
    Origin origin;
    std::vector<std::weak_ptr<Slot>> inputs;
    std::vector<std::weak_ptr<Slot>> outputs;
    std::shared_ptr<const Failure> outvoted;
  };
  using Failures = std::vector<std::shared_ptr<const Failure>>;

  void take(const BatchWindow& window) {
    std::unordered_map<std::uint64_t, std::size_t> maker_of;
    for (std::unique_ptr<Op>& op : window.ops) {
      PlannedOp& planned = planned_.emplace_back(op->code, op->inputs.size());
      planned.kind = window.backend->kind_of(*op);
      for (const auto& input : op->inputs) {
        if (const auto maker = maker_of.find(input->id); maker != maker_of.end())
          planned.parents.push_back(maker->second);
      }
      for (const auto& output : op->outputs) maker_of[output->id] = entries_.size();
      Entry& entry = entries_.emplace_back(nullptr, window.backend, op->id, op->origin);
      entry.inputs.assign(op->inputs.begin(), op->inputs.end());
      entry.outputs.assign(op->outputs.begin(), op->outputs.end());
      entry.op = std::move(op);
    }
  }

  /// Nothing here waits for a GPU, so it fetches this batch while it still works on the last.
  void run_batch(const PlannedBatch& batch) {
    Batching& backend = *entries_[batch.front()].backend;
    std::vector<OpRun> runs;
    runs.reserve(batch.size());
    for (const std::size_t place : batch) {
      Entry& entry = entries_[place];
      std::optional<std::runtime_error> unfetched;
      try {
        for (const auto& input : entry.op->inputs) backend.fetch(input->data);
      } catch (const std::exception& error) {
        unfetched.emplace(error.what());
      }
      OpRun& run = runs.emplace_back(*entry.op);
      run.place_in_batch(*entry.backend, place);
      entry.outvoted = run.outvoted();
      if (unfetched) run.fail(*unfetched);
    }
    OpRun::compute_together(runs);
    for (OpRun& run : runs) run.publish();
    for (const std::size_t place : batch) entries_[place].op.reset();
  }

  /// Gives each op's own failure, if one has only now come to light.
  Failures settle() {
    Failures failures(entries_.size());
    const auto fail = [&](std::size_t place, const std::string& cause, bool diverged) {
      const Entry& entry = entries_[place];
      failures[place] =
          std::make_shared<Failure>(entry.id, RunError(entry.origin, cause, diverged));
    };
    try {
      for (const Entry& entry : entries_) {
        park(*entry.backend, entry.inputs);
        park(*entry.backend, entry.outputs);
      }
      for (const BatchWindow& window : windows_) {
        for (const auto& [place, cause] : window.backend->settle()) fail(place, cause, true);
      }
    } catch (const std::exception& error) {
      // Nothing says which of the values are sound.
      for (std::size_t place = 0; place < entries_.size(); ++place)
        fail(place, error.what(), false);
    }
    return failures;
  }

  static void park(Batching& backend, const std::vector<std::weak_ptr<Slot>>& slots) {
    for (const auto& handle : slots) {
      if (const auto slot = handle.lock()) backend.park(slot->data);
    }
  }

  /// Leaves each value with the earliest failure on the way to it.
  void pass_on(Failures failures) {
    for (std::size_t place = 0; place < entries_.size(); ++place) {
      std::shared_ptr<const Failure>& first = failures[place];
      const auto consider = [&](const std::shared_ptr<const Failure>& other) {
        if (other && (!first || other->op_id < first->op_id)) first = other;
      };
      const bool has_failed = first != nullptr;
      if (has_failed) consider(entries_[place].outvoted);
      for (const std::size_t parent : planned_[place].parents) {
        if (failures[parent] &&
            (has_failed || !can_outvote(planned_[place].code, *failures[parent])))
          consider(failures[parent]);
      }
      if (!first) continue;
      for (const auto& handle : entries_[place].outputs) {
        const auto output = handle.lock();
        if (!output) continue;
        consider(output->failure);
        output->failure = first;
      }
    }
  }

  std::span<const BatchWindow> windows_;
  std::vector<Entry> entries_;
  std::vector<PlannedOp> planned_;
};

}  // namespace

void run_windows(std::span<const BatchWindow> windows, const BatchTimer& timer) {
  WindowRun(windows).run(timer);
}

}  // namespace starling
