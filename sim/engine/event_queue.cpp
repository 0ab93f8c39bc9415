#include "sim/engine/event_queue.h"

#include <algorithm>
#include <boost/scope/defer.hpp>

namespace starling {

inline bool EventQueue::Place::operator>(const Place& other) const {
  if (phase_and_rank != other.phase_and_rank) return phase_and_rank > other.phase_and_rank;
  return order != other.order ? order > other.order : key.serial > other.key.serial;
}

void EventQueue::schedule(Time time, EventKey key) {
  const Event& event = events_.in_cell(key.cell);
  if (time > now())
    return (event.phase == Phase::kContactEnd ? ends_ : later_).push(now(), time, key);
  if (time == now()) return place_in_instant(key, event);
  events_.erase(key);
  throw std::logic_error("an event was scheduled in the past");
}

inline void EventQueue::place_in_instant(EventKey key, const Event& event) {
  constexpr unsigned kPhaseBits = 4;
  const std::uint64_t rank = event.phase == Phase::kTurn ? 0 : subkey(instant_key_, event.device);
  instant_.push(
      {(static_cast<std::uint64_t>(event.phase) << (64 - kPhaseBits)) | (rank >> kPhaseBits),
       event.order, key});
}

void EventQueue::reshuffle_ties() {
  instant_key_ = subkey(instant_key_, -2);  // No device has this id.
  std::vector<EventKey> waiting;
  while (!instant_.empty()) waiting.push_back(instant_.pop().key);
  for (const EventKey key : waiting) {
    if (const Event* event = events_.find(key)) place_in_instant(key, *event);
  }
}

void EventQueue::remove(EventKey key) {
  events_.erase(key);
  constexpr std::size_t kSlack = 64;
  for (Calendar* calendar : {&later_, &ends_}) {
    if (calendar->size() >= (2 * events_.size()) + kSlack)
      calendar->erase_if([this](EventKey due) { return events_.find(due) == nullptr; });
  }
}

Time EventQueue::next_time() {
  if (!instant_.empty()) return now();
  for (Calendar* calendar : {&later_, &ends_}) {
    while (calendar->size() > 0 && events_.find(calendar->first()) == nullptr) calendar->pop();
  }
  return std::min(later_.first_time(), ends_.first_time());
}

/// It passes over instants whose events have all been cancelled. Some event must be left.
void EventQueue::start_next_instant() {
  while (instant_.empty()) {
    current_.time = std::min(later_.first_time(), ends_.first_time());
    instant_key_ = subkey(tie_key_, now());
    do {
      const EventKey key = (later_.first_time() == now() ? later_ : ends_).pop();
      if (const Event* event = events_.find(key)) place_in_instant(key, *event);
    } while (std::min(later_.first_time(), ends_.first_time()) == now());
  }
  if (later_.size() > 0) events_.prefetch(later_.first());
}

void EventQueue::warm_up(Footprint& footprint) {
  const Event* soonest = later_.size() == 0 ? nullptr : events_.find(later_.first());
  Footprint* next = soonest != nullptr ? soonest->footprint : nullptr;
  if (next != nullptr) prefetch(*next);
  footprint.prefetch_rest();
  footprint.be_followed_by(next != &footprint ? next : nullptr);
}

bool EventQueue::step() {
  while (!empty()) {
    if (instant_.empty()) start_next_instant();
    const EventKey key = instant_.pop().key;
    const Event* found = events_.find(key);
    if (found == nullptr) continue;
    Footprint::enter(found->footprint);
    const boost::scope::defer_guard leave([] { Footprint::enter(nullptr); });
    if (found->footprint != nullptr && found->footprint != last_footprint_)
      warm_up(*found->footprint);
    last_footprint_ = found->footprint;
    const Callback<> action = found->action;
    current_.device = found->device;
    events_.erase(key);
    action();
    return true;
  }
  return false;
}

void EventQueue::clear() {
  instant_.clear();
  later_ = ends_ = {};
  events_.clear();
}

}  // namespace starling
