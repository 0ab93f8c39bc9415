#include "sim/graph/graph.h"

#include <algorithm>
#include <ranges>

namespace starling {

std::vector<Value> Graph::add(OpCode code, OpArguments arguments, const std::vector<Value>& inputs,
                              const std::vector<std::int64_t>& output_bytes) {
  const std::string& name = name_of(code);
  if (!std::ranges::all_of(inputs, [](const Value& input) { return bool(input); })) {
    throw std::logic_error("op " + name + " was given an empty handle");
  }
  std::vector<Value> outputs;
  outputs.reserve(output_bytes.size());
  for (const std::int64_t bytes : output_bytes) {
    outputs.push_back(Value(std::make_shared<Slot>(Slot{.id = ++last_id_, .bytes = bytes})));
  }
  if (is_dry()) return outputs;

  if (waiting_ >= kWindow) shrink_window();
  auto op = std::make_unique<Op>(Op{.id = ++last_id_,
                                    .code = code,
                                    .arguments = std::move(arguments),
                                    .origin = {subject_.value_or(origin_->device), origin_->time},
                                    .progress = progress_,
                                    .place = window_.size()});
  op->inputs.reserve(inputs.size());
  for (const Value& input : inputs) op->inputs.push_back(input.slot_);
  for (const Value& output : outputs) {
    output.slot_->unreleased_producer = op.get();
    op->outputs.push_back(output.slot_);
  }
  window_.push_back(std::move(op));
  ++waiting_;
  return outputs;
}

void Graph::request(const std::vector<Value>& values) {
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

void Graph::wait(const std::vector<Value>& values) {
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

const std::any& Graph::read(const Value& value) {
  wait({value});
  executor_->note_read(*value.slot_);
  return value.slot_->data;
}

void Graph::release(std::vector<std::unique_ptr<Op>> ops) {
  if (ops.empty()) return;
  drop_dead_ops_if_due(ops.size());
  executor_->submit(std::move(ops));
}

std::unique_ptr<Op> Graph::take(Op& op) {
  for (const auto& output : op.outputs) output->unreleased_producer = nullptr;
  --waiting_;
  return std::move(window_[op.place]);
}

/// A dead op keeps its inputs in memory, and from being reused in place. Looking only once as many
/// ops have been released as still wait keeps the cost per op constant.
void Graph::drop_dead_ops_if_due(std::size_t released) {
  released_since_sweep_ += released;
  if (released_since_sweep_ < waiting_) return;
  drop_dead_ops();
}

void Graph::drop_dead_ops() {
  released_since_sweep_ = 0;
  // Newest first, since dropping a reader can leave its inputs dead too.
  const auto is_unread = [](const auto& output) { return output.use_count() == 1; };
  for (std::unique_ptr<Op>& op : std::views::reverse(window_)) {
    if (op && std::ranges::all_of(op->outputs, is_unread)) op.reset();
  }
  std::erase(window_, nullptr);
  for (waiting_ = 0; waiting_ < window_.size(); ++waiting_) window_[waiting_]->place = waiting_;
}

void Graph::shrink_window() {
  drop_dead_ops();
  std::vector<std::unique_ptr<Op>> oldest;
  while (waiting_ > kWindow / 2) oldest.push_back(take(*window_[oldest.size()]));
  if (!oldest.empty()) executor_->submit(std::move(oldest));
}

}  // namespace starling
