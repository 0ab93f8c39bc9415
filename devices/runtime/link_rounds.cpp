#include "devices/runtime/link_rounds.h"

#include <algorithm>

#include "devices/api/graph_devices.h"
#include "devices/runtime/parcel.h"

namespace starling {
namespace {

/// It holds the task's device, which a crash may replace meanwhile.
Task<> unless_halted(SharedDevice device, Pace pace) {
  try {
    Task<> task = pace == Pace::kRounds ? dynamic_cast<RoundDevice&>(*device).begin_round()
                                        : dynamic_cast<SelfDriven&>(*device).run();
    co_await task;
  } catch (const Halted&) {
    co_return;
  }
}

}  // namespace

void LinkRounds::start(ContactSchedule schedule, bool in_rounds) {
  schedule_ = std::move(schedule);

  if (in_rounds) {
    schedule_round();
    return;
  }
  next_graph();
  for (DeviceId id = 0; id < services_->population->size(); ++id) launch(id);
}

void LinkRounds::launch(DeviceId id) {
  services_->scheduler->spawn(id, unless_halted(services_->population->share(id), Pace::kFree));
}

const std::vector<DeviceId>& LinkRounds::neighbours(DeviceId id) const {
  static const std::vector<DeviceId> kNone;
  return id < std::ssize(neighbours_) ? neighbours_[id] : kNone;
}

void LinkRounds::count_iteration() {
  if (++iterations_ % services_->population->size() != 0) return;
  services_->finish_round();
  if (schedule_.links_change) next_graph();
}

void LinkRounds::next_graph() {
  neighbours_.assign(services_->population->size(), {});
  for (const auto& [a, b] : schedule_.links(round_++)) {
    neighbours_[a].push_back(b);
    if (!schedule_.is_directed) neighbours_[b].push_back(a);
    ++occurred_;
  }
}

void LinkRounds::schedule_round() {
  services_->scheduler->events().at(services_->scheduler->now(), Phase::kContactStart, kNobody,
                                    [this] { start_round(); });
}

void LinkRounds::start_round() {
  for (DeviceId id = 0; id < services_->population->size(); ++id) {
    if (services_->presence->is_online(id))
      taking_part_.push_back(services_->population->share(id));
  }
  stalled_ = taking_part_.empty();
  if (stalled_) return;
  next_graph();
  if (sorted_neighbours_.empty() || schedule_.links_change) {
    sorted_neighbours_ = neighbours_;
    for (std::vector<DeviceId>& own : sorted_neighbours_) std::ranges::sort(own);
  }
  activities_ = std::ssize(taking_part_);
  for (const SharedDevice& device : taking_part_) {
    services_->scheduler->spawn(device->id(), take_part(device));
  }
}

Task<> LinkRounds::take_part(SharedDevice device) {
  co_await unless_halted(std::move(device), Pace::kRounds);
  settle(1);
}

void LinkRounds::send(DeviceId from, DeviceId to, const Message& message) {
  if (activities_ == 0 || !std::ranges::binary_search(sorted_neighbours_[from], to))
    throw std::invalid_argument("it can send only to a neighbour, during a round");
  if (!services_->presence->is_online(from) || !services_->presence->is_online(to)) return;
  Link& link = links_[std::minmax(from, to)];
  Ledger::Entry& sender = link.sides[from < to ? 0 : 1];
  Ledger::Entry& receiver = link.sides[from < to ? 1 : 0];
  if (!link.id) {
    link.id = services_->network->open(from, to,
                                       {&sender.record.bytes_sent, &receiver.record.bytes_sent});
    const Encounter encounter{from, to, services_->scheduler->now(), kNever};
    services_->ledger->open(sender, encounter, from);
    services_->ledger->open(receiver, encounter, to);
    ++opened_;
  }
  sender.has_begun = receiver.has_served = true;
  ++sender.pending;
  ++activities_;
  const Parcel& parcel = link.parcels[from < to ? 0 : 1].emplace_back(
      Message(message), services_->population->at(from));
  services_->network->send(*link.id, from, parcel.packet(), [this, &link, from, to](bool intact) {
    arrive(link, from, to, intact);
  });
}

void LinkRounds::arrive(Link& link, DeviceId from, DeviceId to, bool intact) {
  const int side = from < to ? 0 : 1;
  --link.sides[side].pending;
  if (!intact) link.sides[side].fail("lost");
  if (intact && std::ranges::binary_search(taking_part_, to, {}, &Device::id)) {
    Device& device = services_->population->at(to);
    device.on_message(from, link.parcels[side].front().open(device));
  }
  link.parcels[side].pop_front();
  settle(1);
}

void LinkRounds::on_presence(DeviceId id, bool online) {
  if (online) {
    if (std::exchange(stalled_, false)) schedule_round();
    return;
  }
  if (links_.empty()) return;
  int cut = 0;
  for (const DeviceId neighbour : neighbours(id)) {
    const auto link = links_.extract(std::minmax(id, neighbour));
    if (!link.empty()) cut += close(link.mapped());
  }
  if (cut > 0) settle(cut);
}

int LinkRounds::close(Link& link) {
  services_->network->close(*link.id);
  int cut = 0;
  for (Ledger::Entry& side : link.sides) {
    if (side.pending > 0) side.fail("cut", "offline");
    cut += std::exchange(side.pending, 0);
    services_->ledger->close(side);
  }
  return cut;
}

void LinkRounds::settle(int activities) {
  activities_ -= activities;
  invariant(activities_ >= 0, "only what has begun in a round can end");
  if (activities_ > 0) return;
  for (auto& [edge, link] : std::exchange(links_, {})) close(link);
  for (const SharedDevice& device : std::exchange(taking_part_, {})) {
    if (!services_->presence->is_retired(device->id()))
      dynamic_cast<RoundDevice&>(*device).conclude_round();
  }
  services_->finish_round();
  schedule_round();
}

}  // namespace starling
