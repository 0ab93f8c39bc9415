#include "sim/dataflow/dataflow.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "sim/base/invariant.h"
#include "sim/engine/footprint.h"

namespace starling {
namespace {

constexpr std::int64_t kSmallOutput = 64 << 10;

bool is_releasable(const Op& op) {
  return std::ranges::all_of(
      op.inputs, [](const auto& input) { return input->unreleased_producer == nullptr; });
}

/// The control plane needs only a slot's first cache line, which has the count of its owners too.
void note_in_footprint(const Slot* slot) { Footprint::note(slot, 1); }

}  // namespace

CodeTable<OpName>& op_table() {
  static CodeTable<OpName> table("op");
  return table;
}

Value detail::marked(Value value, bool is_private) {
  value.set(value.id(), is_private);
  return value;
}

void Value::prefetch_slot() const {
  __builtin_prefetch(slot_.get(), 1);
  note_in_footprint(slot_.get());
}

std::vector<Value> Dataflow::add(OpCode code, OpArguments arguments,
                                 const std::vector<Value>& inputs,
                                 const std::vector<std::int64_t>& output_bytes) {
  OpInputs pointers;
  for (const Value& input : inputs) pointers.push_back(&input);
  std::vector<Value> outputs(output_bytes.size());
  add(code, std::move(arguments), pointers, output_bytes, outputs);
  return outputs;
}

void Dataflow::add(OpCode code, OpArguments arguments, const OpInputs& inputs,
                   std::span<const std::int64_t> output_bytes, std::span<Value> outputs) {
  name_outputs(code, inputs, outputs);
  if (is_dry()) return;

  if (const Op* twin = waiting_twin(code, arguments, inputs)) {
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].slot_ = twin->outputs[i];
    return;
  }
  if (is_full() && !observing_) shrink_window();
  auto op = std::make_unique<Op>();
  op->id = ++last_id_;
  op->code = code;
  op->arguments = std::move(arguments);
  op->origin = {subject_.value_or(origin_->device), origin_->time};
  op->progress = progress_;
  op->is_observation = observing_;
  op->place = window_.size();
  for (const Value* input : inputs) {
    invariant(input->slot_ && input->id() < op->id, "an op reads only older values of its own run");
    op->inputs.push_back(input->slot_);
  }
  if (!inputs.empty())
    op->inputs.front()->last_reader_place = static_cast<std::uint32_t>(op->place);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::shared_ptr<Slot>& slot = outputs[i].slot_ = std::make_shared<Slot>();
    slot->id = outputs[i].id();
    slot->bytes = output_bytes[i];
    slot->unreleased_producer = op.get();
    note_in_footprint(slot.get());
    op->outputs.push_back(slot);
  }
  window_.push_back(std::move(op));
  if (!observing_) ++waiting_;
}

/// Two devices often ask for the same value, which need be computed and held only once.
const Op* Dataflow::waiting_twin(OpCode code, const OpArguments& arguments,
                                 const OpInputs& inputs) const {
  if (inputs.empty() || observing_ || !op_table().at(code).may_be_shared || executor_->batches())
    return nullptr;
  const std::size_t place = inputs.front()->slot_->last_reader_place;
  const Op* op = place < window_.size() ? window_[place].get() : nullptr;
  const bool is_twin = op != nullptr && op->code == code && !op->is_observation &&
                       std::ranges::equal(op->inputs, inputs, {}, {}, &Value::slot_) &&
                       op->arguments == arguments;
  return is_twin ? op : nullptr;
}

void Dataflow::request(const std::vector<Value>& values) {
  if (is_dry()) return;
  std::vector<std::unique_ptr<Op>> needed;
  const auto need = [&](const Slot& slot) {
    if (slot.unreleased_producer != nullptr) needed.push_back(take(*slot.unreleased_producer));
  };
  for (const Value& value : values) need(*value.slot_);
  for (std::size_t visited = 0; visited < needed.size();) {
    const Op& op = *needed[visited++];
    for (const auto& input : op.inputs) need(*input);
  }
  std::ranges::sort(needed, {}, [](const auto& op) { return op->id; });
  release(std::move(needed));
}

void Dataflow::wait(const std::vector<Value>& values) {
  if (is_dry()) {
    throw std::runtime_error("the strategy reads a computed value, which a dry run does not have");
  }
  request(values);
  const Failure* earliest = nullptr;
  for (const Value& value : values) {
    executor_->wait(*value.slot_);
    const Failure* failure = value.slot_->failure.get();
    if (failure != nullptr && (earliest == nullptr || failure->op_id < earliest->op_id)) {
      earliest = failure;
    }
  }
  if (earliest != nullptr) throw RunError(earliest->error);
}

const std::any& Dataflow::read(const Value& value) {
  if (value.is_private()) {
    throw std::invalid_argument(
        "it reads a number that comes from private examples without noise, which epsilon does not "
        "cover");
  }
  return observe(value);
}

const std::any& Dataflow::observe(const Value& value) {
  wait({value});
  executor_->note_read(*value.slot_);
  return value.slot_->data;
}

void Dataflow::leave_to_observers() {
  // A later op may read what an observation writes, and observations run last.
  observing_ = is_left_to_observers_ = true;
  drop_dead_ops();
  // What devices still hold shares no batch with what only earlier evaluations need.
  std::vector<std::unique_ptr<Op>> ops;
  for (const std::unique_ptr<Op>& op : window_) {
    if (op && !op->is_observation) ops.push_back(take(*op));
  }
  add_ready_observations(ops);
  if (!ops.empty()) executor_->submit(std::move(ops));
}

/// A dead op keeps its inputs in memory, and from being reused in place. Looking only once as many
/// ops have been released as still wait keeps the cost per op constant.
void Dataflow::release(std::vector<std::unique_ptr<Op>> ops) {
  if (ops.empty()) return;
  released_since_sweep_ += std::ranges::count(ops, false, &Op::is_observation);
  if (released_since_sweep_ >= waiting_) {
    drop_dead_ops();
    add_ops_that_free_memory(ops);
    add_ready_observations(ops);
  }
  executor_->submit(std::move(ops));
}

std::unique_ptr<Op> Dataflow::take(Op& op) {
  for (const auto& output : op.outputs) output->unreleased_producer = nullptr;
  invariant(window_[op.place].get() == &op, "a waiting op knows its place");
  if (!op.is_observation) --waiting_;
  return std::move(window_[op.place]);
}

/// An op that nobody needs yet may be the last to hold several outputs of `ops`, as the error of a
/// codec holds both what was meant and what arrived. Only those outputs are looked at, since the
/// holders of older values depend on how far the executor has come.
void Dataflow::add_ops_that_free_memory(std::vector<std::unique_ptr<Op>>& ops) {
  // Observers hold values too, and evaluating must not regroup a batch.
  if (executor_->batches()) return;
  std::unordered_map<const Slot*, std::int64_t> released_holders;
  const auto note_release = [&](const Op& op) {
    for (const auto& input : op.inputs) {
      if (const auto found = released_holders.find(input.get()); found != released_holders.end())
        ++found->second;
    }
    for (const auto& output : op.outputs) {
      if (output->bytes >= kSmallOutput) released_holders[output.get()] = 1;
    }
  };
  const auto saves_memory = [&](const Op& op) {
    std::int64_t saved = 0;
    for (const auto& input : op.inputs) {
      const auto found = released_holders.find(input.get());
      if (found != released_holders.end() && input.use_count() == found->second + 1)
        saved += input->bytes;
    }
    for (const auto& output : op.outputs) saved -= output->bytes;
    return saved > 0;
  };
  for (const std::unique_ptr<Op>& op : ops) note_release(*op);
  if (released_holders.empty()) return;
  const auto others = std::ssize(ops);
  for (const std::unique_ptr<Op>& op : window_) {
    if (op && !op->is_observation && is_releasable(*op) && saves_memory(*op))
      note_release(*ops.emplace_back(take(*op)));
  }
  std::ranges::inplace_merge(ops, ops.begin() + others, {}, &Op::id);
}

void Dataflow::add_ready_observations(std::vector<std::unique_ptr<Op>>& ops) {
  const auto others = std::ssize(ops);
  for (const std::unique_ptr<Op>& op : window_) {
    if (op && op->is_observation && is_releasable(*op)) ops.push_back(take(*op));
  }
  std::ranges::inplace_merge(ops, ops.begin() + others, {}, &Op::id);
}

/// An op that would be dead but for observations becomes one.
void Dataflow::drop_dead_ops() {
  released_since_sweep_ = 0;
  std::unordered_map<const Slot*, std::int64_t> observers;
  const auto is_unread = [](const auto& output) { return output.use_count() == 1; };
  const auto is_only_observed = [&](const auto& output) {
    const auto found = observers.find(output.get());
    return output.use_count() == 1 + (found == observers.end() ? 0 : found->second);
  };
  // Newest first, since dropping a reader can leave its inputs dead too.
  for (std::unique_ptr<Op>& op : std::views::reverse(window_)) {
    if (op && std::ranges::all_of(op->outputs, is_unread)) op.reset();
    if (!op) continue;
    if (!observers.empty() && std::ranges::all_of(op->outputs, is_only_observed))
      op->is_observation = true;
    if (!op->is_observation) continue;
    for (const auto& input : op->inputs) ++observers[input.get()];
  }
  std::erase(window_, nullptr);
  for (std::size_t place = 0; place < window_.size(); ++place) window_[place]->place = place;
  waiting_ = std::ranges::count(window_, false, &Op::is_observation);
}

void Dataflow::shrink_window() {
  drop_dead_ops();
  std::vector<std::unique_ptr<Op>> oldest;
  std::int64_t bytes = 0;
  while (waiting_ > most_waiting_ / 2) {
    oldest.push_back(take(*window_[oldest.size()]));
    for (const auto& output : oldest.back()->outputs) bytes += output->bytes;
  }
  // An op that runs before its reader exists holds its memory until then, so large ones wait.
  const bool are_small = bytes < kSmallOutput * std::ssize(oldest) && !executor_->batches();
  most_waiting_ = are_small ? kShortWindow : kWindow;
  add_ready_observations(oldest);
  if (!oldest.empty()) executor_->submit(std::move(oldest));
}

}  // namespace starling
