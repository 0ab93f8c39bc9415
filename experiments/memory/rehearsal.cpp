#include "experiments/memory/estimates.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

#include "experiments/memory/concurrent_ops.h"
#include "experiments/run/simulate.h"
#include "models/scoring/scores.h"
#include "sim/base/memory_limit.h"
#include "sim/dataflow/executors/batch_plan.h"

namespace starling {
namespace {

/// Where a value stands in the graph of ops.
struct Lineage {
  ConcurrentOps::Mark mark = 0;
  std::size_t depth = 0;  ///< The ops on the longest chain that leads to it.
};

/// Stands for a value, and counts its bytes for as long as it lives.
class StandInValue {
 public:
  StandInValue(double& total, double bytes, Lineage lineage)
      : total_(&total), bytes_(bytes), lineage_(lineage) {
    total += bytes;
  }
  ~StandInValue() { *total_ -= bytes_; }
  StandInValue(const StandInValue&) = delete;
  StandInValue& operator=(const StandInValue&) = delete;

  Lineage lineage() const { return lineage_; }

 private:
  double* total_;
  double bytes_;
  Lineage lineage_;
};

Lineage latest_read_by(const OpCall& call) {
  Lineage latest;
  for (const OpCall::Input& input : call.inputs) {
    const auto* value = std::any_cast<std::shared_ptr<const StandInValue>>(&input.data);
    if (value == nullptr) continue;
    const Lineage own = (*value)->lineage();
    latest = {std::max(latest.mark, own.mark), std::max(latest.depth, own.depth)};
  }
  return latest;
}

/// Computes nothing, and notes the most memory that computing would take.
class MeasuringBackend final : public Backend, public Batching {
 public:
  /// `real` says which ops share a batch. It is null unless the run batches.
  MeasuringBackend(const Plan& plan, Batching* real) : plan_(&plan), real_(real) {}

  /// A call does not say how large its outputs are, so each op must be shown first.
  void expect(const Op& op) { expected_[&op.arguments] = &op; }

  std::vector<std::any> run(OpCall& call) const override {
    return std::move(measure({&call, 1}).front());
  }
  std::vector<std::vector<std::any>> run_together(std::span<OpCall> calls) override {
    return measure(calls);
  }
  Kind kind_of(const Op& op) const override { return real_->kind_of(op); }
  void fetch(std::any& /*value*/) override {}
  void park(std::any& /*value*/) override {}
  std::map<std::uint64_t, std::string> settle() override { return {}; }

  MemoryUse use() const {
    // An allocator rounds blocks up, and leaves gaps between them.
    constexpr double kSlack = 1.1;
    return {.working = kSlack * most_in_use_,
            .idle = kSlack * (peak_ - most_in_use_),
            .of_a_thread = concurrent_.second_largest(),
            .made = made_,
            .widest = widest_};
  }

 private:
  std::vector<std::vector<std::any>> measure(std::span<OpCall> calls) const {
    const double before = held_;
    double working = 0;
    double read = 0;
    std::vector<std::vector<std::any>> results;
    for (const OpCall& call : calls) {
      const Op& op = *expected_.at(call.arguments);
      expected_.erase(call.arguments);
      const double own = working_bytes(op, plan_->problem, plan_->compute, std::ssize(calls));
      working += own;
      read += bytes_in(op.inputs);
      const Lineage lineage = follow(latest_read_by(call), own, bytes_in(op.outputs));
      std::vector<std::any>& outputs = results.emplace_back();
      for (const auto& output : op.outputs) outputs.push_back(stand_in(op, output->bytes, lineage));
    }
    made_ += held_ - before;
    const double added = held_ - before + working;
    peak_ = std::max(peak_, before + added);
    most_in_use_ = std::max(most_in_use_, std::min(read, before) + added);
    return results;
  }

  /// Notes an op, and gives the lineage of its outputs.
  Lineage follow(Lineage inputs, double working, double made) const {
    if (inputs.depth == made_at_depth_.size()) made_at_depth_.push_back(0);
    widest_ = std::max(widest_, made_at_depth_[inputs.depth] += made);
    return {concurrent_.add(working + made, inputs.mark), inputs.depth + 1};
  }

  /// What the control plane may read must have the right type. Scores of no examples count nowhere.
  std::any stand_in(const Op& op, std::int64_t bytes, Lineage lineage) const {
    if (op.code == EvaluateOp::kOp.code || op.code == ScoreOp::kOp.code)
      return std::vector<Scores>(1);
    if (bytes == 0 || op.code == ExportOp::kOp.code) return std::vector{1.0};
    return std::make_shared<const StandInValue>(held_, static_cast<double>(bytes), lineage);
  }

  const Plan* plan_;
  Batching* real_;
  mutable boost::unordered_flat_map<const OpArguments*, const Op*> expected_;
  mutable double held_ = 0;
  mutable double made_ = 0;
  mutable double peak_ = 0;
  mutable std::vector<double> made_at_depth_;
  mutable double widest_ = 0;
  mutable ConcurrentOps concurrent_;
  mutable double most_in_use_ = 0;
};

/// Shows the back end each op, and measures the control plane, whose memory is real.
class MeasuringExecutor final : public Executor {
 public:
  MeasuringExecutor(std::unique_ptr<Executor> inner, MeasuringBackend& backend)
      : inner_(std::move(inner)), backend_(&backend) {}

  void submit(std::vector<std::unique_ptr<Op>> ops) override {
    for (const auto& op : ops) backend_->expect(*op);
    inner_->submit(std::move(ops));
    look_now_and_then();
  }
  bool batches() const override { return inner_->batches(); }
  bool is_ready(const Slot& slot) override { return inner_->is_ready(slot); }
  void wait(Slot& slot) override { inner_->wait(slot); }
  void poll() override {
    inner_->poll();
    look_now_and_then();
  }

  double control_bytes() const { return std::max(most_, resident_bytes()) - at_start_; }

 private:
  void look_now_and_then() {
    if (calls_++ % 16 == 0) most_ = std::max(most_, resident_bytes());
  }

  std::unique_ptr<Executor> inner_;
  MeasuringBackend* backend_;
  double at_start_ = resident_bytes();
  double most_ = at_start_;
  std::int64_t calls_ = 0;
};

/// Enough for every device to act several times, and for no more than a few seconds.
std::int64_t events_to_rehearse(const Plan& plan) {
  return std::min<std::int64_t>(100'000 + (40 * std::int64_t{plan.world.nodes()}), 2'000'000);
}

}  // namespace

MemoryUse rehearse_memory(const Plan& plan, const Compute& compute, RunControl& control) {
  const std::unique_ptr<Backend> real =
      plan.compute.batched ? compute.make_backend(plan.problem, plan.compute) : nullptr;
  Batching* const batching = real ? real->batching() : nullptr;
  MeasuringBackend backend(plan, batching);
  Lockstep lockstep(1, {});
  Lockstep::Seat seat(lockstep, 0);
  MeasuringExecutor executor(batching != nullptr ? make_batching_executor(backend, control, seat,
                                                                          plan.compute.batch_memory)
                                                 : make_serial_executor(backend, control),
                             backend);
  const bool is_whole = rehearse(plan, executor, control, events_to_rehearse(plan));
  MemoryUse use = backend.use();
  use.control = executor.control_bytes();
  use.is_of_whole_run = is_whole;
  return use;
}

}  // namespace starling
