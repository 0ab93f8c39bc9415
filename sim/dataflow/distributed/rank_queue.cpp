#include "sim/dataflow/distributed/rank_queue.h"
#include "sim/base/memory_limit.h"

#include <utility>

namespace starling {
namespace {

std::shared_ptr<Slot> slot_for(const rank_protocol::Output& value) {
  auto slot = std::make_shared<Slot>();
  slot->id = value.id;
  slot->bytes = value.bytes;
  return slot;
}

Op& add_op(RankQueue::Step& step) {
  Op& op = *step.ops.emplace_back(std::make_unique<Op>());
  op.place = step.place;
  return op;
}

}  // namespace

void RankQueue::add(rank_protocol::Orders orders) {
  SlotsById copies;
  for (rank_protocol::Step& ordered : orders.steps) {
    Step& step = steps_.emplace_back(Step{.action = ordered.action,
                                          .move = ordered.move,
                                          .place = first_place_ + steps_.size(),
                                          .missing = 1});
    if (step.action == Action::kCompute) {
      add_computation(step, std::move(ordered.ops), copies);
      supply(step);
      continue;
    }
    place_of_move_[step.move.number] = step.place;
    Op& op = add_op(step);
    if (step.action == Action::kReceive) {
      op.outputs.push_back(copies[step.move.value.id] = slot_for(step.move.value));
      unwanted_.push_back(step.place);
    } else {
      add_input(step, held_.at(step.move.value.id));
      if (early_wants_.erase(step.move.number) > 0) note_want(step.move.number);
    }
  }
  for (const std::uint64_t value : orders.dropped) held_.erase(value);
}

void RankQueue::add_input(Step& step, const std::shared_ptr<Slot>& input) {
  Op& op = *step.ops.back();
  op.inputs.push_back(input);
  // A window sorts out what it makes for itself.
  if (input->ready || made_by_newest_.contains(input->id)) return;
  input->waiting.push_back(&op);
  ++step.missing;
}

void RankQueue::add_computation(Step& step, std::vector<rank_protocol::OrderedOp> ops,
                                const SlotsById& copies) {
  for (rank_protocol::OrderedOp& ordered : ops) {
    Op& op = add_op(step);
    op.id = ordered.id;
    op.code = ordered.code;
    op.arguments = OpArguments(std::move(ordered.arguments));
    op.origin = ordered.origin;
    for (const std::uint64_t input : ordered.inputs) {
      const auto copy = copies.find(input);
      add_input(step, copy != copies.end() ? copy->second : held_.at(input));
    }
    for (const rank_protocol::Output& output : ordered.outputs) {
      op.outputs.push_back(held_[output.id] = slot_for(output));
      if (ops.size() > 1) made_by_newest_.insert(output.id);
      step.bytes_made += output.bytes;
    }
  }
  if (ops.size() > 1) made_by_newest_.clear();
}

void RankQueue::supply(Step& step) {
  if (--step.missing > 0) return;
  if (step.action == Action::kCompute) {
    computable_.push(step.place);
  } else {
    movable_.push_back(step.place);
  }
}

void RankQueue::note_want(std::uint64_t move) {
  const auto known = place_of_move_.find(move);
  if (known == place_of_move_.end()) {
    early_wants_.insert(move);
    return;
  }
  supply(at(known->second));
  place_of_move_.erase(known);
}

void RankQueue::note_delivery(rank_protocol::Delivery delivery, std::string body) {
  const auto known = place_of_move_.find(delivery.move);
  if (known == place_of_move_.end()) return;  // It was still on its way when the last run ended.
  Step& step = at(known->second);
  place_of_move_.erase(known);
  step.fault = std::move(delivery.fault);
  step.body = std::move(body);
  supply(step);
}

RankQueue::Step* RankQueue::next_to_want() {
  if (unwanted_.empty()) return nullptr;
  Step& step = at(unwanted_.front());
  const std::int64_t bytes = step.move.value.bytes;
  if (step.place != first_place_ && (wanted_ahead_ + bytes > budget_ / 2 || memory_is_tight()))
    return nullptr;
  unwanted_.pop_front();
  wanted_ahead_ += step.charge = bytes;
  step.is_wanted = true;
  return &step;
}

RankQueue::Step* RankQueue::next_move() {
  if (movable_.empty()) return nullptr;
  Step& step = at(movable_.front());
  movable_.pop_front();
  return &step;
}

RankQueue::Step* RankQueue::next_computation() {
  if (computable_.empty()) return nullptr;
  Step& step = at(computable_.top());
  if (step.place != first_place_ &&
      (computed_ahead_ + step.bytes_made > budget_ || memory_is_tight()))
    return nullptr;
  computable_.pop();
  computed_ahead_ += step.charge = step.bytes_made;
  return &step;
}

void RankQueue::note_ready(Slot& slot) {
  for (const Op* reader : std::exchange(slot.waiting, {})) supply(at(reader->place));
}

void RankQueue::finish(Step& step, std::int64_t bytes_freed) {
  step.ops.clear();
  step.is_finished = true;
  step.charge -= bytes_freed;
  computed_ahead_ -= bytes_freed;
  for (; !steps_.empty() && steps_.front().is_finished; steps_.pop_front(), ++first_place_)
    (steps_.front().is_wanted ? wanted_ahead_ : computed_ahead_) -= steps_.front().charge;
}

std::shared_ptr<Slot> RankQueue::held(std::uint64_t value) const {
  const auto slot = held_.find(value);
  return slot == held_.end() ? nullptr : slot->second;
}

boost::unordered_flat_map<std::uint64_t, RankQueue::Trace> RankQueue::values_in_use() const {
  boost::unordered_flat_map<std::uint64_t, Trace> values;
  for (const Step& step : steps_) {
    for (const std::unique_ptr<Op>& op : step.ops) {
      if (step.action == Action::kReceive) {
        values.try_emplace(
            step.move.value.id,
            Trace{op->outputs.front(),
                  step.is_wanted ? std::nullopt : std::optional(step.move.other_end)});
      }
      for (const auto& input : op->inputs) {
        if (input->ready) values[input->id] = {input};
      }
    }
  }
  return values;
}

}  // namespace starling
