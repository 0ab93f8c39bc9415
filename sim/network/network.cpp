#include "sim/network/network.h"

#include <utility>

namespace starling {

Network::Network(EventQueue& events, const NetworkSettings& settings, int nodes, std::uint64_t seed,
                 Flows::CapacityOf capacity_of)
    : events_(&events),
      settings_(settings),
      loss_key_(random_key(seed, "loss")),
      flows_(events, settings.bandwidth, std::move(capacity_of)),
      nodes_(nodes) {}

void Network::on_transfer(std::function<void(const Transfer&)> observer) {
  observers_.push_back(std::move(observer));
}

Network::LinkId Network::open(DeviceId a, DeviceId b) {
  links_[++last_link_] = {Direction{.from = a, .to = b}, Direction{.from = b, .to = a}};
  return last_link_;
}

void Network::send(LinkId link, DeviceId from, const Packet& packet,
                   std::function<void(bool)> on_arrival) {
  std::array<Direction, 2>& directions = links_.at(link);
  Direction& direction = directions[directions[0].from == from ? 0 : 1];
  direction.queued.push_back({.packet = packet, .on_arrival = std::move(on_arrival)});
  if (direction.queued.size() == 1) start_next(direction);
}

void Network::start_next(Direction& direction) {
  Message& message = direction.queued.front();
  message.start = events_->now();
  direction.flow = flows_.start(direction.from, {&direction.to, 1}, message.packet.bytes,
                                [this, &direction] { finish_sending(direction); });
}

void Network::finish_sending(Direction& direction) {
  direction.queued.front().arrival =
      events_->at(later(events_->now(), settings_.latency), Phase::kArrival, direction.to,
                  [this, &direction] { arrive(direction); });
  direction.propagating.splice(direction.propagating.end(), direction.queued,
                               direction.queued.begin());
  if (!direction.queued.empty()) start_next(direction);
}

void Network::arrive(Direction& direction) {
  const Message message = std::move(direction.propagating.front());
  direction.propagating.pop_front();
  const bool intact = !draw_loss(direction.from);
  record({message.start, events_->now(), direction.from, direction.to, message.packet,
          message.packet.bytes, intact ? Outcome::kDelivered : Outcome::kLost});
  message.on_arrival(intact);  // Last, since it may close the link.
}

bool Network::draw_loss(DeviceId sender) {
  if (settings_.loss == 0) return false;
  const RandomKey key = subkey(subkey(loss_key_, sender), nodes_[sender].loss_draws++);
  return Random(key).uniform() < settings_.loss;
}

void Network::close(LinkId link) {
  const auto closed = links_.extract(link);
  if (closed.empty()) return;
  for (const Direction& direction : closed.mapped()) {
    const auto cut = [&](const Message& message, std::int64_t bytes) {
      if (bytes == 0) return;
      record({message.start, events_->now(), direction.from, direction.to, message.packet, bytes,
              Outcome::kCut});
    };
    for (const Message& message : direction.propagating) {
      events_->cancel(message.arrival);
      cut(message, message.packet.bytes);
    }
    if (!direction.queued.empty()) cut(direction.queued.front(), flows_.abort(direction.flow));
  }
}

void Network::close_all() {
  while (!links_.empty()) close(links_.begin()->first);
  while (!broadcasts_.empty()) end_broadcast(broadcasts_.begin()->first, false);
}

void Network::broadcast(Broadcast broadcast) {
  const LinkId id = ++last_link_;
  OnAir& air = broadcasts_[id] = {.broadcast = std::move(broadcast), .start = events_->now()};
  const DeviceId from = air.broadcast.from;
  air.cut = events_->at(air.broadcast.until, Phase::kContactEnd, from,
                        [=, this] { end_broadcast(id, false); });
  air.flow =
      flows_.start(from, air.broadcast.audience, air.broadcast.packet.bytes, [=, this, &air] {
        air.flow = 0;
        air.arrival = events_->at(later(events_->now(), settings_.latency), Phase::kArrival, from,
                                  [=, this] { end_broadcast(id, true); });
      });
}

void Network::cut_broadcasts(DeviceId from) {
  for (auto next = broadcasts_.begin(); next != broadcasts_.end();) {
    const auto& [id, air] = *next++;
    if (air.broadcast.from == from) end_broadcast(id, false);
  }
}

void Network::end_broadcast(LinkId id, bool arrived) {
  const OnAir air = std::move(broadcasts_.extract(id).mapped());
  const Broadcast& sent = air.broadcast;
  events_->cancel(air.arrival);
  events_->cancel(air.cut);
  const std::int64_t bytes = air.flow == 0 ? sent.packet.bytes : flows_.abort(air.flow);
  Transfer transfer{air.start,   events_->now(), sent.from,    kNobody,
                    sent.packet, bytes,          Outcome::kCut};
  for (const DeviceId listener : sent.audience) {
    if (arrived && sent.still_listens(listener) && !draw_loss(sent.from))
      transfer.heard_by.push_back(listener);
  }
  if (arrived) transfer.outcome = transfer.heard_by.empty() ? Outcome::kLost : Outcome::kDelivered;
  if (bytes > 0) record(transfer);
  sent.on_end(transfer.heard_by);
}

Time Network::free_transfer_time(DeviceId from, DeviceId to, std::int64_t bytes) const {
  return later(sending_time(8.0L * bytes, flows_.free_rate(from, to)), settings_.latency);
}

void Network::record(const Transfer& transfer) {
  ++traffic_.messages;
  traffic_.bytes_sent += transfer.bytes_on_air;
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
  for (const auto& observer : observers_) observer(transfer);
}

}  // namespace starling
