#include "sim/network/network.h"

#include <utility>

namespace starling {

Network::Network(EventQueue& events, const NetworkSettings& settings, int nodes, std::uint64_t seed,
                 Flows::CapacityOf capacity_of, std::size_t crowd)
    : events_(&events),
      settings_(settings),
      loss_key_(random_key(seed, "loss")),
      capacity_of_(std::move(capacity_of)),
      flows_(
          events, settings.bandwidth, [this](DeviceId node) { return capacity(node); }, crowd),
      // Within one instant, the order of departures and arrivals takes an event for each.
      allows_fixed_rates_(settings.latency > 0 && sending_time(8, settings.bandwidth) > 0),
      nodes_(nodes) {}

void Network::on_transfer(std::function<void(const Transfer&)> observer) {
  observers_.push_back(std::move(observer));
}

Network::LinkId Network::open(DeviceId a, DeviceId b, std::array<std::int64_t*, 2> bytes_sent,
                              bool by_radio) {
  auto link = std::make_unique_for_overwrite<Link>();
  for (Direction& direction : link->directions) {
    direction.from = a;
    direction.to = b;
    direction.by_radio = by_radio;
    direction.bytes_sent = bytes_sent.front();
    direction.has_fixed_rate = allows_fixed_rates_ && !by_radio && !is_backhaul(a, b) &&
                               std::isinf(capacity(a).uplink) && std::isinf(capacity(b).downlink);
    std::swap(a, b);
    std::swap(bytes_sent.front(), bytes_sent.back());
  }
  return links_.add(std::move(link));
}

void Network::start_next(Direction& direction) {
  const Time now = events_->now();
  if (!direction.arriving.empty() && direction.arriving.back().sent > now) {
    direction.next_start =
        events_->at(direction.arriving.back().sent, Phase::kArrival, direction.from,
                    [this, &direction] { start_next(direction); });
    return;
  }
  Message& message = direction.queued.front();
  message.start = now;
  begin_sending(direction.from);
  if (direction.has_fixed_rate) {
    schedule_arrival(direction,
                     later(now, sending_times_.of(message.packet.bytes, settings_.bandwidth)));
    return;
  }
  direction.flow =
      start_flow(direction.from, {&direction.to, 1}, message.packet.bytes, direction.by_radio,
                 [this, &direction] { schedule_arrival(direction, events_->now()); });
}

Flows::Id Network::start_flow(DeviceId from, std::span<const DeviceId> receivers,
                              std::int64_t bytes, bool by_radio, std::function<void()> on_sent) {
  if (by_radio) return radio_->start(from, receivers, bytes, std::move(on_sent));
  const NetworkSettings& link =
      receivers.size() == 1 ? settings_between(from, receivers.front()) : settings_;
  return flows_.start(from, receivers, bytes, std::move(on_sent), link.bandwidth);
}

void Network::begin_sending(DeviceId node) {
  if (nodes_[node].messages_on_their_way++ == 0) nodes_[node].sending_since = events_->now();
}

void Network::end_sending(DeviceId node) {
  NodeState& state = nodes_[node];
  invariant(state.messages_on_their_way-- > 0, "only a message that has begun can end");
  state.time_sending += events_->now() - std::exchange(state.sending_since, events_->now());
}

void Network::finish(const Direction& direction, const Message& message, std::int64_t bytes,
                     Outcome outcome) {
  end_sending(direction.from);
  if (bytes == 0 && outcome == Outcome::kCut) return;
  if (direction.bytes_sent != nullptr) *direction.bytes_sent += bytes;
  record({message.start, events_->now(), direction.from, direction.to, message.packet, bytes,
          outcome});
}

/// Messages that reach a node at once keep the order in which their last bits left, however early
/// their arrivals were scheduled.
std::uint64_t Network::arrival_order(Time sent, DeviceId from) const {
  return allows_fixed_rates_ ? events_->rank(sent, from) : 0;
}

void Network::schedule_arrival(Direction& direction, Time sent) {
  Message& message = direction.queued.front();
  message.sent = sent;
  message.arrival = events_->at(
      later(sent, settings_between(direction.from, direction.to).latency), Phase::kArrival,
      direction.to, [this, &direction] { arrive(direction); }, arrival_order(sent, direction.from));
  direction.arriving.splice(direction.arriving.end(), direction.queued, direction.queued.begin());
  if (!direction.queued.empty()) start_next(direction);
}

void Network::arrive(Direction& direction) {
  const Message& message = direction.arriving.front();
  const Callback<bool> on_arrival = message.on_arrival;
  const bool intact =
      !draw_loss(direction.from, settings_between(direction.from, direction.to).loss);
  finish(direction, message, message.packet.bytes, intact ? Outcome::kDelivered : Outcome::kLost);
  direction.arriving.pop_front();
  on_arrival(intact);  // Last, since it may close the link.
}

bool Network::draw_loss(DeviceId sender, double chance) {
  if (chance == 0) return false;
  const RandomKey key = subkey(subkey(loss_key_, sender), nodes_[sender].loss_draws++);
  return Random(key).uniform() < chance;
}

void Network::close(LinkId link) {
  if (links_.find(link) == nullptr) return;
  const std::unique_ptr<Link> closed = links_.take(link);
  for (const Direction& direction : closed->directions) {
    for (const Message& message : direction.arriving) {
      events_->cancel(message.arrival);
      const std::int64_t bytes = message.packet.bytes;
      const long double bits_left =
          message.sent <= events_->now()
              ? 0
              : bits_left_after(8.0L * bytes, events_->now() - message.start, settings_.bandwidth);
      finish(direction, message, bytes_sent_with(bits_left, bytes), Outcome::kCut);
    }
    events_->cancel(direction.next_start);
    if (!direction.queued.empty() && !direction.has_fixed_rate) {
      finish(direction, direction.queued.front(), abort_flow(direction.flow, direction.by_radio),
             Outcome::kCut);
    }
  }
}

void Network::close_all() {
  for (const LinkId link : links_.keys()) close(link);
  while (!broadcasts_.empty()) end_broadcast(broadcasts_.begin()->first, false);
}

void Network::broadcast(Broadcast broadcast) {
  const std::uint64_t id = ++last_broadcast_;
  OnAir& air = broadcasts_[id] = {.broadcast = std::move(broadcast), .start = events_->now()};
  const DeviceId from = air.broadcast.from;
  broadcasts_by_sender_.emplace(from, id);
  air.cut = events_->at(air.broadcast.until, Phase::kContactEnd, from,
                        [=, this] { end_broadcast(id, false); });
  begin_sending(from);
  air.flow =
      start_flow(from, air.broadcast.audience, air.broadcast.packet.bytes, radio_.has_value(),
                 [=, this, &air] {
                   air.flow = 0;
                   air.arrival = events_->at(
                       later(events_->now(), settings_.latency), Phase::kArrival, from,
                       [=, this] { end_broadcast(id, true); }, arrival_order(events_->now(), from));
                 });
}

void Network::cut_broadcasts(DeviceId from) {
  while (true) {
    const auto first = broadcasts_by_sender_.lower_bound({from, 0});
    if (first == broadcasts_by_sender_.end() || first->first != from) return;
    end_broadcast(first->second, false);
  }
}

void Network::end_broadcast(std::uint64_t id, bool arrived) {
  const OnAir air = std::move(broadcasts_.extract(id).mapped());
  const Broadcast& sent = air.broadcast;
  broadcasts_by_sender_.erase({sent.from, id});
  events_->cancel(air.arrival);
  events_->cancel(air.cut);
  const std::int64_t bytes =
      air.flow == 0 ? sent.packet.bytes : abort_flow(air.flow, radio_.has_value());
  end_sending(sent.from);
  Transfer transfer{air.start,   events_->now(), sent.from,    kNobody,
                    sent.packet, bytes,          Outcome::kCut};
  for (const DeviceId listener : sent.audience) {
    if (arrived && sent.still_listens(listener) && !draw_loss(sent.from, settings_.loss))
      transfer.heard_by.push_back(listener);
  }
  if (arrived) transfer.outcome = transfer.heard_by.empty() ? Outcome::kLost : Outcome::kDelivered;
  if (bytes > 0) record(transfer);
  sent.on_end(transfer);
}

void Network::record(const Transfer& transfer) {
  ++traffic_.messages;
  traffic_.bytes_sent += transfer.bytes_on_air;
  if (is_backhaul(transfer.from, transfer.to)) traffic_.backhaul_bytes += transfer.bytes_on_air;
  nodes_[transfer.from].traffic.bytes_sent += transfer.bytes_on_air;
  if (transfer.outcome == Outcome::kDelivered) {
    traffic_.bytes_delivered += transfer.packet.bytes;
    traffic_.payload_bytes += transfer.packet.payload_bytes;
    if (transfer.to != kNobody) nodes_[transfer.to].traffic.bytes_received += transfer.packet.bytes;
    for (const DeviceId id : transfer.heard_by)
      nodes_[id].traffic.bytes_received += transfer.packet.bytes;
  } else {
    traffic_.bytes_wasted += transfer.bytes_on_air;
  }
  invariant(traffic_.bytes_sent == traffic_.bytes_delivered + traffic_.bytes_wasted,
            "each byte that is sent is delivered or wasted");
  for (const auto& observer : observers_) observer(transfer);
}

}  // namespace starling
