#include "sim/network/radio_channel.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace starling {

RadioChannel::RadioChannel(EventQueue& events, Flows& flows, RadioModel model, Places places,
                           double ceiling)
    : events_(&events),
      flows_(&flows),
      model_(std::move(model)),
      places_(std::move(places)),
      ceiling_(ceiling) {}

void RadioChannel::note(const Encounter& encounter) {
  contention().add_contact(encounter.a, encounter.b, encounter.end);
  share_among(contention().changed_near(encounter.a, encounter.b));
}

double RadioChannel::metres_between(DeviceId one, DeviceId other) {
  if (!places_.track_of) return places_.range;
  const auto place_of = [this](DeviceId id) {
    Track& track = tracks_[id];
    if (!track) track = places_.track_of(id);
    return track(events_->now());
  };
  const std::optional<Point> a = place_of(one);
  const std::optional<Point> b = place_of(other);
  // A contact that min_duration has lengthened goes on beyond the range.
  if (!a || !b) return places_.range;
  return std::min(places_.range, std::hypot(a->x - b->x, a->y - b->y, a->z - b->z));
}

double RadioChannel::rate_alone(const std::vector<DeviceId>& ends) {
  double farthest = 0;
  for (const DeviceId receiver : std::span(ends).subspan(1))
    farthest = std::max(farthest, metres_between(ends.front(), receiver));
  return model_.rate_at(farthest);
}

double RadioChannel::free_rate(DeviceId from, DeviceId to) {
  return model_.rate_at(metres_between(from, to));
}

Contention& RadioChannel::contention() {
  contention_.advance_to(events_->now());
  return contention_;
}

void RadioChannel::share_among(const std::vector<Flows::Id>& flows) {
  for (const Flows::Id id : flows)
    flows_->set_bandwidth(id,
                          std::min(ceiling_, rates_alone_.at(id) / contention().read_count(id)));
}

Flows::Id RadioChannel::start(DeviceId from, std::span<const DeviceId> receivers,
                              std::int64_t bytes, std::function<void()> on_sent) {
  std::vector<DeviceId> ends{from};
  ends.insert(ends.end(), receivers.begin(), receivers.end());
  const double rate = rate_alone(ends);
  const Flows::Id id = flows_->start(
      from, receivers, bytes,
      [this, id = flows_->next_id(), on_sent = std::move(on_sent)] {
        forget(id);
        on_sent();
      },
      rate);
  rates_alone_[id] = rate;
  contention().add_flow(id, std::move(ends));
  share_among(contention().sharers_of(id));
  schedule_adapting();
  return id;
}

std::int64_t RadioChannel::abort(Flows::Id id) {
  const std::int64_t sent = flows_->abort(id);
  forget(id);
  return sent;
}

void RadioChannel::forget(Flows::Id id) {
  rates_alone_.erase(id);
  share_among(contention().remove_flow(id));
}

void RadioChannel::schedule_adapting() {
  if (rates_alone_.empty() || std::exchange(will_adapt_, true)) return;
  const Time now = events_->now();
  const Time next = later(now - (now % model_.adapts_every), model_.adapts_every);
  events_->at(next, Phase::kSharing, kNobody, [this] {
    std::vector<Flows::Id> all;
    for (auto& [id, rate] : rates_alone_) {
      rate = rate_alone(contention_.ends_of(id));
      all.push_back(id);
    }
    share_among(all);
    will_adapt_ = false;
    schedule_adapting();
  });
}

}  // namespace starling
