#pragma once

#include <cstdint>
#include <deque>

#include "sim/base/errors.h"
#include "sim/base/random.h"
#include "sim/base/time.h"
#include "sim/engine/calendar.h"
#include "sim/engine/callback.h"
#include "sim/engine/footprint.h"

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

/// It fills one line of the cache, and is used again once it has left the queue.
struct Event {
  Callback<> action = [] {};
  std::uint64_t serial = 0;
  std::uint64_t order = 0;
  Footprint* footprint = nullptr;
  DeviceId device = kNobody;
  Phase phase{};
  bool is_pending = false;  ///< It has neither begun nor been cancelled.
};

/// Cancels an event. The default names none.
struct EventKey {
  Event* event = nullptr;
  std::uint64_t serial = 0;
};

/// Virtual time. Ties between devices go by a seeded permutation that changes with the instant, so
/// no device wins every contention; one device's events keep the order they were made in.
class EventQueue {
 public:
  explicit EventQueue(std::uint64_t seed) : tie_key_(random_key(seed, "ties")) {}
  EventQueue(const EventQueue&) = delete;
  EventQueue& operator=(const EventQueue&) = delete;

  Time now() const { return current_.time; }
  /// The device whose event is running, and the time.
  const Origin& current() const { return current_; }
  std::size_t size() const { return pending_; }
  bool empty() const { return pending_ == 0; }

  /// An event works in the Footprint that was current when it was made. One at kNever is dropped.
  /// Of one device's events in one phase, those with a lower `order` run first, and then the older.
  EventKey at(Time time, Phase phase, DeviceId device, const auto& action,
              std::uint64_t order = 0) {
    if (time == kNever) return {};
    if (spare_.empty()) spare_.push_back(&events_.emplace_back());
    Event* event = spare_.back();
    *event = {action, ++last_serial_, order, Footprint::current(), device, phase, true};
    schedule(time,
             place_of(event, phase, device, time == now() ? instant_key_ : subkey(tie_key_, time)),
             phase);
    return {event, last_serial_};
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
    if (key.event != nullptr && key.event->serial == key.serial && key.event->is_pending)
      withdraw(*key.event);
  }
  /// When the next event is due, or kNever.
  Time next_time();
  /// Runs the next event; false if there is none.
  bool step();
  void clear();

 private:
  /// An event's place among those of its instant.
  struct Place {
    std::uint64_t phase_and_rank;
    Event* event;

    bool operator>(const Place& other) const;
  };

  static Place place_of(Event* event, Phase phase, DeviceId device, RandomKey instant) {
    constexpr unsigned kPhaseBits = 4;
    const std::uint64_t rank = phase == Phase::kTurn ? 0 : subkey(instant, device);
    return {(static_cast<std::uint64_t>(phase) << (64 - kPhaseBits)) | (rank >> kPhaseBits), event};
  }
  /// It takes the event from the spare ones.
  void schedule(Time time, Place place, Phase phase);
  void withdraw(Event& event);
  /// Makes it a spare one if it is no longer pending, and says whether it did.
  bool retire(Event* event);
  void start_next_instant();
  void warm_up(Footprint& footprint);

  RandomKey tie_key_;
  Origin current_;
  RandomKey instant_key_ = subkey(tie_key_, current_.time);
  std::deque<Event> events_;
  std::vector<Event*> spare_;
  std::size_t pending_ = 0;
  std::uint64_t last_serial_ = 0;
  // An event stays in these for a while if it is cancelled.
  Heap<Place> instant_;
  Calendar<Place> later_;
  /// Most ends of contacts are cancelled, and would clutter the other.
  Calendar<Place> ends_;
  const Footprint* last_footprint_ = nullptr;
};

}  // namespace starling
