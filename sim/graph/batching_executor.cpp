#include <algorithm>
#include <unordered_map>
#include "sim/graph/executor.h"
#include "sim/graph/op_run.h"

namespace starling {
namespace {

/// Takes submitted ops a window at a time. Within one, ops at the same depth are independent, and
/// those of one kind make a batch. The back end is waited for once a window.
class BatchingExecutor final : public Executor {
 public:
  BatchingExecutor(Batching& backend, Watch& watch) : backend_(&backend), watch_(&watch) {}

  void submit(std::vector<std::unique_ptr<Op>> ops) override {
    for (Ops left = ops; !left.empty();) {
      poll_between_ops(*watch_, left);
      const Ops window = left.first(window_length(left));
      run_window(window);
      left = left.subspan(window.size());
    }
  }

  void poll() override { poll_between_ops(*watch_, {}); }
  bool is_ready(const Slot& slot) override { return slot.ready; }
  void wait(const Slot& slot) override {
    if (!slot.ready) throw Interrupted();  // Nothing else leaves a submitted op undone.
  }

 private:
  using Ops = std::span<std::unique_ptr<Op>>;
  using Batch = std::vector<std::unique_ptr<Op>>;

  /// What is left of an op once it has run, to pass on a divergence that is found later.
  struct Lineage {
    std::uint64_t id = 0;
    Origin origin;
    std::vector<std::size_t> parents;
    std::vector<std::weak_ptr<Slot>> outputs;
  };

  /// A constant, since batches that followed the free memory would change results from run to run.
  static constexpr std::int64_t kWindowBytes = std::int64_t{1} << 30U;

  static std::size_t window_length(Ops ops) {
    std::size_t length = 0;
    for (std::int64_t bytes = 0; length < ops.size() && bytes < kWindowBytes; ++length) {
      for (const auto& output : ops[length]->outputs) bytes += output->bytes;
    }
    return length;
  }

  static std::vector<Lineage> trace(Ops window) {
    std::vector<Lineage> lineages;
    std::unordered_map<std::uint64_t, std::size_t> maker_of;
    for (const auto& op : window) {
      Lineage lineage{op->id, op->origin, {}, {op->outputs.begin(), op->outputs.end()}};
      for (const auto& input : op->inputs) {
        if (const auto maker = maker_of.find(input->id); maker != maker_of.end())
          lineage.parents.push_back(maker->second);
      }
      for (const auto& output : op->outputs) maker_of[output->id] = lineages.size();
      lineages.push_back(std::move(lineage));
    }
    return lineages;
  }

  std::vector<Batch> form_batches(Ops window, const std::vector<Lineage>& lineages) const {
    std::map<std::tuple<int, OpCode, std::size_t, OpArguments>, std::vector<Batch>> by_kind;
    std::vector<int> depths(window.size());
    for (std::size_t i = 0; i < window.size(); ++i) {
      for (const std::size_t parent : lineages[i].parents)
        depths[i] = std::max(depths[i], depths[parent] + 1);
      const Batching::Kind kind = backend_->kind_of(*window[i]);
      std::vector<Batch>& batches =
          by_kind[{depths[i], window[i]->code, window[i]->inputs.size(), kind.key}];
      if (batches.empty() || batches.back().size() >= kind.most) batches.emplace_back();
      batches.back().push_back(std::move(window[i]));
    }
    std::vector<Batch> ordered;
    for (auto& [kind, batches] : by_kind) std::ranges::move(batches, std::back_inserter(ordered));
    return ordered;
  }

  void run_window(Ops window) {
    const double progress = window.back()->progress;
    const std::vector<Lineage> lineages = trace(window);
    std::vector<std::weak_ptr<Slot>> touched;
    for (const auto& op : window) {
      touched.insert(touched.end(), op->inputs.begin(), op->inputs.end());
      touched.insert(touched.end(), op->outputs.begin(), op->outputs.end());
    }
    std::vector<Batch> batches = form_batches(window, lineages);
    fetch(batches.front());
    for (std::size_t i = 0; i < batches.size(); ++i) {
      std::vector<OpRun> runs;
      for (const auto& op : batches[i]) runs.emplace_back(*op);
      OpRun::compute_together(runs, *backend_);
      for (OpRun& run : runs) run.publish();
      batches[i].clear();
      if (i + 1 < batches.size()) fetch(batches[i + 1]);  // While the device works on this batch.
    }
    for (const auto& handle : touched) {
      if (const auto slot = handle.lock()) backend_->park(slot->data);
    }
    mark_diverged(lineages, backend_->settle());
    watch_->progress = progress;
  }

  void fetch(const Batch& batch) {
    for (const auto& op : batch) {
      for (const auto& input : op->inputs) backend_->fetch_ahead(input->data);
    }
  }

  static void mark_diverged(const std::vector<Lineage>& lineages,
                            const std::map<std::uint64_t, std::string>& causes) {
    if (causes.empty()) return;
    std::vector<std::shared_ptr<const Failure>> failures;
    for (const Lineage& op : lineages) {
      std::shared_ptr<const Failure> first;
      if (causes.contains(op.id))
        first = std::make_shared<Failure>(op.id, RunError(op.origin, causes.at(op.id), true));
      const auto consider = [&](const std::shared_ptr<const Failure>& other) {
        if (other && (!first || other->op_id < first->op_id)) first = other;
      };
      for (const std::size_t parent : op.parents) consider(failures[parent]);
      for (const auto& handle : op.outputs) {
        const auto output = handle.lock();
        if (!output) continue;
        consider(output->failure);
        output->failure = first;
      }
      failures.push_back(first);
    }
  }

  Batching* backend_;
  Watch* watch_;
};

}  // namespace

std::unique_ptr<Executor> make_batching_executor(Batching& backend, Watch& watch) {
  return std::make_unique<BatchingExecutor>(backend, watch);
}

}  // namespace starling
