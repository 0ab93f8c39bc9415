#pragma once

#include <cstdint>

#include "sim/base/errors.h"
#include "sim/base/random.h"
#include "sim/base/time.h"
#include "sim/engine/calendar.h"
#include "sim/engine/callback.h"

namespace starling {

/// The order of events within one instant.
enum class Phase : std::uint8_t {
  kCrowdedPort,    ///< A port that many transfers share finds those that end now.
  kArrival,        ///< A message that lands as its contact ends still counts.
  kDevice,         ///< Strategies run.
  kSharing,        ///< Capacity is shared once all of the instant's transfers have begun.
  kContactEnd,     ///< A device that leaves one contact is free for the next.
  kPresence,       ///< Devices go offline and come back.
  kDeadline,       ///< A wait times out only if nothing came in time.
  kContactResume,  ///< Contacts that waited go before new ones.
  kContactStart,
  kTurn,         ///< Those who let the others go first resume, in the order that they came.
  kObservation,  ///< Evaluation sees all that the instant did.
};

/// Cancels an event.
using EventKey = SlabKey;

/// Virtual time. Ties between devices go by a seeded permutation that changes with the instant, so
/// no device wins every contention; one device's events keep the order they were made in.
class EventQueue {
 public:
  explicit EventQueue(std::uint64_t seed) : tie_key_(random_key(seed, "ties")) {}

  Time now() const { return current_.time; }
  /// The device whose event is running, and the time.
  const Origin& current() const { return current_; }
  std::size_t size() const { return events_.size(); }
  bool empty() const { return events_.size() == 0; }

  /// An event works in the Footprint that was current when it was made. One at kNever is dropped.
  /// Of one device's events in one phase, those with a lower `order` run first, and then the older.
  EventKey at(Time time, Phase phase, DeviceId device, const auto& action,
              std::uint64_t order = 0) {
    if (time == kNever) return {};
    const EventKey key = events_.add(device, phase, order, action, Footprint::current());
    schedule(time, key);
    return key;
  }
  /// Of the events in one phase of an instant, those of the device with the lower rank run first.
  std::uint64_t rank(Time time, DeviceId device) const {
    return subkey(subkey(tie_key_, time), device);
  }
  /// Draws the order of the present instant's devices anew. Where the clock stands still, the same
  /// devices would otherwise win every tie.
  void reshuffle_ties();
  /// Does nothing if the event has run or was cancelled.
  void cancel(EventKey key) {
    if (events_.find(key) != nullptr) remove(key);
  }
  /// When the next event is due, or kNever.
  Time next_time();
  /// Runs the next event; false if there is none.
  bool step();
  void clear();

 private:
  struct Event {
    DeviceId device;
    Phase phase;
    std::uint64_t order;
    Callback<> action;
    Footprint* footprint;
  };

  /// An event's place among those of the present instant.
  struct Place {
    std::uint64_t phase_and_rank;
    std::uint64_t order;
    EventKey key;

    bool operator>(const Place& other) const;
  };

  void schedule(Time time, EventKey key);
  void remove(EventKey key);
  void place_in_instant(EventKey key, const Event& event);
  void start_next_instant();
  void warm_up(Footprint& footprint);

  RandomKey tie_key_;
  Origin current_;
  RandomKey instant_key_ = subkey(tie_key_, current_.time);
  Slab<Event> events_;
  // A key stays in these for a while if its event is cancelled.
  Heap<Place> instant_;
  Calendar later_;
  /// Most ends of contacts are cancelled, and would clutter the other.
  Calendar ends_;
  const Footprint* last_footprint_ = nullptr;
};

}  // namespace starling
