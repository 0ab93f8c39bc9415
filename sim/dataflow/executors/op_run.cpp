#include "sim/dataflow/executors/op_run.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "sim/base/memory_limit.h"
#include "sim/base/prefetch.h"
#include "sim/dataflow/executor.h"
#include "sim/dataflow/executors/batch_plan.h"

namespace starling {
namespace {

using Ops = std::span<const std::unique_ptr<Op>>;

/// The inputs that exist so far of an op that soon follows the first, with the same code. They stay
/// in their slots too, where a checkpoint looks for them. It has no arguments if there is no such
/// op.
OpCall preview_of_next_like(Ops left) {
  constexpr std::size_t kMostAhead = 3;
  for (const auto& op : left.subspan(1) | std::views::take(kMostAhead)) {
    if (op->code != left.front()->code) continue;
    OpCall call{.code = op->code, .arguments = &op->arguments};
    call.inputs.reserve(op->inputs.size());
    for (const auto& input : op->inputs) call.inputs.push_back({input->data});
    return call;
  }
  return {};
}

class SerialExecutor final : public Executor {
 public:
  SerialExecutor(const Backend& backend, RunControl& control)
      : backend_(&backend), control_(&control) {}

  void submit(std::vector<std::unique_ptr<Op>> ops) override {
    order_frugally(ops);
    for (std::size_t next = 0; next < ops.size(); ++next) {
      poll_between_ops(*control_, std::span(ops).subspan(next));
      std::unique_ptr<Op>& op = ops[next];
      fetch_ahead(std::span(ops).subspan(next));
      OpRun run(*op);
      OpCall preview = preview_of_next_like(std::span(ops).subspan(next));
      if (preview.arguments != nullptr) run.precede(preview);
      run.compute(*backend_);
      preview.inputs.clear();
      run.publish();
      control_->progress = std::max<double>(control_->progress, op->progress);
      op.reset();
    }
  }

  void poll() override { poll_between_ops(*control_, {}); }

  bool is_ready(const Slot& slot) override { return slot.ready; }

  void wait(Slot& slot) override {
    if (!slot.ready) throw Interrupted();  // Nothing else leaves a submitted op undone.
  }

 private:
  const Backend* backend_;
  RunControl* control_;
};

}  // namespace

OpRun::OpRun(Op& op)
    : op_(&op), call_{.code = op.code, .arguments = &op.arguments, .op_id = op.id} {
  call_.inputs.reserve(op.inputs.size());
  for (const std::shared_ptr<Slot>& input : op.inputs) {
    if (input->failure) {
      // The earliest failure wins, so the report does not depend on which thread was first.
      auto& first = can_outvote(op.code, *input->failure) ? outvoted_ : failure_;
      if (!first || input->failure->op_id < first->op_id) first = input->failure;
      call_.inputs.push_back({.id = input->id});
      continue;
    }
    const bool last_reader = input.use_count() == 1;
    call_.inputs.push_back(
        {last_reader ? std::move(input->data) : input->data, last_reader, input->id});
  }
}

void OpRun::compute(const Backend& backend) {
  try {
    const Allocations refusable(Allocations::kRefusable);
    if (!failure_) accept(backend.run(call_));
  } catch (const std::exception& error) {
    fail(error);
  }
  call_.inputs.clear();
}

void OpRun::place_in_batch(Batching& owner, std::uint64_t number) {
  call_.owner = &owner;
  call_.op_id = number;
}

void OpRun::compute_together(std::span<OpRun> runs) {
  Batching& backend = *runs.front().call_.owner;
  std::vector<OpRun*> sound;
  std::vector<OpCall> calls;
  for (OpRun& run : runs) {
    if (run.failure_) continue;
    sound.push_back(&run);
    calls.push_back(std::move(run.call_));
  }
  if (sound.empty()) return;
  try {
    const Allocations refusable(Allocations::kRefusable);
    std::vector<std::vector<std::any>> results = backend.run_together(calls);
    for (std::size_t i = 0; i < sound.size(); ++i) sound[i]->accept(std::move(results.at(i)));
  } catch (const std::exception& error) {
    for (OpRun* run : sound) run->fail(error);
  }
}

void OpRun::accept(std::vector<std::any> results) {
  if (results.size() != op_->outputs.size())
    throw std::logic_error("op " + name_of(op_->code) + " gave the wrong number of outputs");
  results_ = std::move(results);
}

void OpRun::fail(const std::exception& error) {
  if (failure_) return;
  const bool diverged = dynamic_cast<const Diverged*>(&error) != nullptr;
  failure_ = diverged && outvoted_ ? outvoted_
                                   : std::make_shared<const Failure>(
                                         op_->id, RunError(op_->origin, cause_of(error), diverged));
}

std::int64_t OpRun::publish() {
  for (std::size_t i = 0; i < op_->outputs.size(); ++i) {
    Slot& output = *op_->outputs[i];
    if (!failure_) output.data = std::move(results_[i]);
    output.failure = failure_;
    output.ready = true;
  }
  std::int64_t freed = 0;
  for (std::shared_ptr<Slot>& input : op_->inputs) {
    if (input.use_count() == 1) freed += input->bytes;
    input.reset();
  }
  return freed;
}

void fetch_ahead(Ops left) {
  constexpr std::size_t kPartsAhead = 4;
  constexpr std::size_t kMostInputs = 2;
  // An op is fetched before its parts, since it says where they are.
  if (left.size() > 2 * kPartsAhead) prefetch(*left[2 * kPartsAhead]);
  if (left.size() <= kPartsAhead) return;
  const Op& op = *left[kPartsAhead];
  const std::span words(op.arguments.words());
  if (!words.empty()) prefetch(words.data(), words.size_bytes());
  for (const auto& input : op.inputs | std::views::take(kMostInputs)) prefetch(*input);
  for (const auto& output : op.outputs) prefetch(*output);
}

std::unique_ptr<Executor> make_serial_executor(const Backend& backend, RunControl& control) {
  return std::make_unique<SerialExecutor>(backend, control);
}

}  // namespace starling
