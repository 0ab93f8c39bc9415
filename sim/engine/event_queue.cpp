#include "sim/engine/event_queue.h"

#include <algorithm>
#include <boost/scope/defer.hpp>

#include "sim/base/prefetch.h"

namespace starling {

inline bool EventQueue::Place::operator>(const Place& other) const {
  if (phase_and_rank != other.phase_and_rank) return phase_and_rank > other.phase_and_rank;
  return std::tie(event->order, event->serial) > std::tie(other.event->order, other.event->serial);
}

inline bool EventQueue::retire(Event* event) {
  if (!event->is_pending) spare_.push_back(event);
  return !event->is_pending;
}

void EventQueue::schedule(Time time, Place place, Phase phase) {
  if (time < now()) throw std::logic_error("an event was scheduled in the past");
  spare_.pop_back();
  ++pending_;
  if (time == now()) return instant_.push(place);
  (phase == Phase::kContactEnd ? ends_ : later_).push(now(), time, place);
}

void EventQueue::reshuffle_ties() {
  instant_key_ = subkey(instant_key_, -2);  // No device has this id.
  std::vector<Event*> waiting;
  while (!instant_.empty()) waiting.push_back(instant_.pop().event);
  for (Event* event : waiting)
    instant_.push(place_of(event, event->phase, event->device, instant_key_));
}

void EventQueue::withdraw(Event& event) {
  event.is_pending = false;
  --pending_;
  constexpr std::size_t kSlack = 64;
  for (auto* calendar : {&later_, &ends_}) {
    if (calendar->size() >= (2 * pending_) + kSlack)
      calendar->erase_if([this](Place due) { return retire(due.event); });
  }
}

Time EventQueue::next_time() {
  while (!instant_.empty() && retire(instant_.first().event)) instant_.pop();
  if (!instant_.empty()) return now();
  for (auto* calendar : {&later_, &ends_}) {
    while (calendar->size() > 0 && retire(calendar->first().event)) calendar->pop();
  }
  return std::min(later_.first_time(), ends_.first_time());
}

void EventQueue::start_next_instant() {
  current_.time = std::min(later_.first_time(), ends_.first_time());
  instant_key_ = subkey(tie_key_, now());
  for (auto* calendar : {&later_, &ends_}) {
    while (calendar->first_time() == now()) {
      __builtin_prefetch(calendar->first().event);
      instant_.push(calendar->pop());
    }
  }
  if (later_.size() > 0) __builtin_prefetch(later_.first().event);
}

void EventQueue::warm_up(Footprint& footprint) {
  Footprint* next = later_.size() == 0 ? nullptr : later_.first().event->footprint;
  if (next != nullptr) prefetch(*next);
  footprint.prefetch_rest();
  footprint.be_followed_by(next != &footprint ? next : nullptr);
}

bool EventQueue::step() {
  while (!empty()) {
    if (instant_.empty()) start_next_instant();
    Event* event = instant_.pop().event;
    if (retire(event)) continue;
    event->is_pending = false;
    --pending_;
    current_.device = event->device;
    Footprint::enter(event->footprint);
    const boost::scope::defer_guard leave([] { Footprint::enter(nullptr); });
    if (event->footprint != nullptr && event->footprint != last_footprint_)
      warm_up(*event->footprint);
    last_footprint_ = event->footprint;
    event->action();
    retire(event);
    return true;
  }
  return false;
}

void EventQueue::clear() {
  for (Event& event : events_) event.is_pending = false;
  pending_ = 0;
}

}  // namespace starling
