#pragma once

#include <map>
#include <unordered_map>

#include "sim/contacts/contacts.h"
#include "sim/network/contention.h"
#include "sim/network/flows.h"
#include "sim/network/radio_model.h"

namespace starling {

/// Sets the rates of the flows that go by radio. Each gets the rate of its distance, divided by the
/// number of flows that have an end at one of its own, or within range of one.
class RadioChannel {
 public:
  /// Where devices are. Without `track_of`, all contacts are at the distance `range`.
  struct Places {
    std::function<Track(DeviceId)> track_of;
    double range = 0;
  };

  RadioChannel(EventQueue& events, Flows& flows, RadioModel model, Places places, double ceiling);

  /// From now until its end, the two hear each other, whether or not they talk.
  void note(const Encounter& encounter);
  /// What a flow would get now if it were alone.
  double free_rate(DeviceId from, DeviceId to);

  /// As those of Flows.
  Flows::Id start(DeviceId from, std::span<const DeviceId> receivers, std::int64_t bytes,
                  std::function<void()> on_sent);
  std::int64_t abort(Flows::Id id);

 private:
  double metres_between(DeviceId one, DeviceId other);
  double rate_alone(const std::vector<DeviceId>& ends);
  /// The contention as it is at present.
  Contention& contention();
  void share_among(const std::vector<Flows::Id>& flows);
  void forget(Flows::Id id);
  void schedule_adapting();

  EventQueue* events_;
  Flows* flows_;
  RadioModel model_;
  Places places_;
  double ceiling_;
  bool will_adapt_ = false;
  std::map<Flows::Id, double> rates_alone_;  ///< Of the flows on the air.
  Contention contention_;
  std::unordered_map<DeviceId, Track> tracks_;
};

}  // namespace starling
