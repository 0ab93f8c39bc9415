#include "sim/dataflow/distributed/dispatcher.h"

#include <boost/unordered/unordered_flat_set.hpp>

#include "sim/dataflow/distributed/placement/op_window.h"

namespace starling {
namespace {

/// Numbers never repeat, so a message that outlasts its run cannot be taken for one of the next.
std::uint64_t new_move_number() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

rank_protocol::OrderedOp order_for(const Op& op) {
  rank_protocol::OrderedOp ordered{op.id, op.code, op.arguments.words(), op.origin};
  for (const auto& input : op.inputs) ordered.inputs.push_back(input->id);
  for (const auto& output : op.outputs) ordered.outputs.push_back({output->id, output->bytes});
  return ordered;
}

void count_uses(const Op& op, int change) {
  for (const Slots* slots : {&op.inputs, &op.outputs}) {
    for (const auto& slot : *slots) {
      if (RemoteValue* known = RemoteValue::of(*slot)) known->uses_by_placed_ops += change;
    }
  }
}

/// They are the references that do not belong to the window's own ops.
void count_handles(OpWindow& window, std::span<const std::shared_ptr<Slot>* const> slots) {
  for (const OpWindow::Op& op : window.ops) {
    for (const int output : op.outputs())
      window.values[output].handles = static_cast<int>(slots[output]->use_count()) - 1;
    for (const int input : op.inputs) {
      if (window.values[input].maker != OpWindow::kEarlier) --window.values[input].handles;
    }
  }
}

}  // namespace

Dispatcher::Dispatcher(Transport& transport, SplitSettings settings, Moves& moves)
    : transport_(&transport),
      settings_(std::move(settings)),
      moves_(&moves),
      placer_(transport.ranks(), settings_.roles, settings_.block_bytes) {}

std::vector<int> Dispatcher::dispatch(std::span<const std::unique_ptr<Op>> ops) {
  const Stretch stretch = window_from(ops);
  Placement placement = placer_.place(stretch.window);
  if (settings_.window_bytes)
    arrange_in_windows(stretch.window, transport_->ranks(), *settings_.window_bytes, placement);
  std::vector<rank_protocol::Orders> orders = orders_for(stretch, placement);
  note_remote_value(stretch, placement);
  for (const auto& [rank, value] : drops_->take()) orders[rank].dropped.push_back(value);
  for (int rank = 0; rank < transport_->ranks(); ++rank) {
    if (!orders[rank].steps.empty() || !orders[rank].dropped.empty())
      transport_->send(rank, rank_protocol::of(std::exchange(orders[rank], {})));
  }
  return std::move(placement.rank_of);
}

void Dispatcher::retire(const Op& op) { count_uses(op, -1); }

std::pair<std::shared_ptr<Slot>, int> Dispatcher::take_offer(std::uint64_t move) {
  auto offer = std::move(offers_.at(move));
  offers_.erase(move);
  return offer;
}

Dispatcher::Stretch Dispatcher::window_from(std::span<const std::unique_ptr<Op>> ops) const {
  Stretch stretch{ops};
  OpWindow& window = stretch.window;
  boost::unordered_flat_map<const Slot*, int> places;
  const auto place_of = [&](const std::shared_ptr<Slot>& slot, int maker) {
    const auto [place, is_new] = places.try_emplace(slot.get(), window.values.size());
    if (is_new) {
      const RemoteValue* known = RemoteValue::of(*slot);
      window.values.push_back({slot->bytes, maker, known != nullptr ? known->rank : kLeader});
      stretch.slots.push_back(&slot);
    }
    return place->second;
  };
  for (const std::unique_ptr<Op>& op : ops) {
    OpWindow::Op outlined{op->origin.device, settings_.seconds_of(*op),
                          settings_.window_bytes && op->is_observation};
    for (const auto& input : op->inputs)
      outlined.inputs.push_back(place_of(input, OpWindow::kEarlier));
    outlined.first_output = static_cast<int>(window.values.size());
    for (const auto& output : op->outputs) place_of(output, static_cast<int>(window.ops.size()));
    outlined.end_of_outputs = static_cast<int>(window.values.size());
    window.ops.push_back(std::move(outlined));
  }
  // Placing decides the batches, which must not depend on who else looks at a value.
  if (!settings_.window_bytes) count_handles(window, stretch.slots);
  return stretch;
}

std::vector<rank_protocol::Orders> Dispatcher::orders_for(const Stretch& stretch,
                                                          const Placement& placement) {
  std::vector<rank_protocol::Orders> orders(transport_->ranks());
  boost::unordered_flat_set<std::pair<int, int>> moved;
  const auto share_window = [&](int a, int b) {
    return !placement.batch_of.empty() && placement.batch_of[a] == placement.batch_of[b];
  };
  for (auto next = placement.order.begin(); next != placement.order.end();) {
    const int first = *next;
    const int rank = placement.rank_of[first];
    rank_protocol::Step step{rank_protocol::Step::Action::kCompute};
    for (; next != placement.order.end() && (*next == first || share_window(first, *next));
         ++next) {
      for (const int input : stretch.window.ops[*next].inputs) {
        const int from = placement.rank_holding(stretch.window.values[input]);
        if (from != rank && moved.emplace(input, rank).second)
          add_move(*stretch.slots[input], from, rank, orders);
      }
      step.ops.push_back(order_for(*stretch.ops[*next]));
    }
    orders[rank].steps.push_back(std::move(step));
  }
  return orders;
}

void Dispatcher::add_move(const std::shared_ptr<Slot>& slot, int from, int to,
                          std::vector<rank_protocol::Orders>& orders) {
  using enum rank_protocol::Step::Action;
  const std::uint64_t number = new_move_number();
  const rank_protocol::Output value{slot->id, slot->bytes};
  orders[to].steps.push_back({.action = kReceive, .move = {number, value, from}});
  if (from == kLeader) {
    offers_[number] = {slot, to};
    return;
  }
  orders[from].steps.push_back({.action = kSend, .move = {number, value, to}});
  ++moves_->values;
  moves_->bytes += slot->bytes;
}

/// A value that only placed ops refer to is dropped with these very orders, so that its last reader
/// may overwrite it.
void Dispatcher::note_remote_value(const Stretch& stretch, const Placement& placement) {
  for (std::size_t place = 0; place < stretch.ops.size(); ++place) {
    for (const auto& output : stretch.ops[place]->outputs)
      output->note = std::make_unique<RemoteValue>(output->id, placement.rank_of[place], drops_);
    count_uses(*stretch.ops[place], 1);
  }
  for (const std::shared_ptr<Slot>* slot : stretch.slots) {
    RemoteValue* known = RemoteValue::of(**slot);
    if (known != nullptr && slot->use_count() == known->uses_by_placed_ops) known->drop();
  }
}

}  // namespace starling
