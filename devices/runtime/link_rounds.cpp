#include "devices/runtime/link_rounds.h"

#include <algorithm>

namespace starling {

void LinkRounds::start(ContactSchedule schedule, bool in_rounds) {
  schedule_ = std::move(schedule);

  if (in_rounds) {
    schedule_round();
    return;
  }
  next_graph();
  for (DeviceId id = 0; id < population_->size(); ++id) launch(id);
}

void LinkRounds::launch(DeviceId id) {
  services_->scheduler->spawn(
      id, [device = population_->share(id)] { return unless_halted(device->run()); });
}

void LinkRounds::count_iteration() {
  if (++iterations_ % population_->size() != 0) return;
  services_->finish_round();
  if (schedule_.links_change) next_graph();
}

void LinkRounds::next_graph() {
  neighbours_.assign(population_->size(), {});
  for (const auto& [a, b] : schedule_.links(round_++)) {
    neighbours_[a].push_back(b);
    neighbours_[b].push_back(a);
    ++occurred_;
  }
}

void LinkRounds::schedule_round() {
  services_->scheduler->events().at(services_->scheduler->now(), Phase::kContactStart, kNobody,
                                    [this] { start_round(); });
}

void LinkRounds::start_round() {
  for (DeviceId id = 0; id < population_->size(); ++id) {
    if (services_->presence->is_online(id)) taking_part_.push_back(population_->share(id));
  }
  stalled_ = taking_part_.empty();
  if (stalled_) return;
  next_graph();
  activities_ = std::ssize(taking_part_);
  for (const std::shared_ptr<Device>& device : taking_part_) {
    services_->scheduler->spawn(device->id(), [this, device] { return take_part(device); });
  }
}

Task<> LinkRounds::take_part(std::shared_ptr<Device> device) {
  co_await unless_halted(device->on_round());
  settle(1);
}

void LinkRounds::send(DeviceId from, DeviceId to, const Message& message) {
  if (activities_ == 0 || std::ranges::count(neighbours(from), to) == 0)
    throw std::invalid_argument("it can send only to a neighbour, during a round");
  if (!services_->presence->is_online(from) || !services_->presence->is_online(to)) return;
  Link& link = links_[std::minmax(from, to)];
  if (link.id == 0) {
    link.id = services_->network->open(from, to);
    ++opened_;
  }
  ++link.messages;
  ++activities_;
  services_->network->send(
      link.id, from, message.packet(),
      [this, from, to, &link, decoded = Message(message).received()](bool intact) {
        --link.messages;
        if (intact && std::ranges::binary_search(taking_part_, to, {}, &Device::id))
          population_->at(to).on_message(from, decoded);
        settle(1);
      });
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
    if (link.empty()) continue;
    services_->network->close(link.mapped().id);
    cut += link.mapped().messages;
  }
  if (cut > 0) settle(cut);
}

void LinkRounds::settle(int activities) {
  activities_ -= activities;
  if (activities_ > 0) return;
  for (const auto& [edge, link] : std::exchange(links_, {})) services_->network->close(link.id);
  for (const std::shared_ptr<Device>& device : std::exchange(taking_part_, {})) {
    if (!services_->presence->is_retired(device->id())) device->after_round();
  }
  services_->finish_round();
  schedule_round();
}

}  // namespace starling
