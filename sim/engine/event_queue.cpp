#include "sim/engine/event_queue.h"

#include <algorithm>
#include <boost/scope/defer.hpp>
#include <utility>

namespace starling {

inline bool EventQueue::Place::operator>(const Place& other) const {
  if (phase_and_rank != other.phase_and_rank) return phase_and_rank > other.phase_and_rank;
  return order != other.order ? order > other.order : key.serial > other.key.serial;
}

EventKey EventQueue::at(Time time, Phase phase, DeviceId device, std::function<void()>&& action,
                        std::uint64_t order) {
  if (time < now()) throw std::logic_error("an event was scheduled in the past");
  if (time == kNever) return {};
  const EventKey key = events_.add({device, phase, order, std::move(action), Footprint::current()});
  if (time == now()) {
    place_in_instant(key, events_.in_cell(key.cell));
  } else {
    (phase == Phase::kContactEnd ? ends_ : later_).push({time, key});
  }
  return key;
}

void EventQueue::place_in_instant(EventKey key, const Event& event) {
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

void EventQueue::cancel(EventKey key) {
  if (events_.find(key) == nullptr) return;
  events_.take(key);
  constexpr std::size_t kSlack = 64;
  for (Heap<Due>* heap : {&later_, &ends_}) {
    if (heap->size() < (2 * events_.size()) + kSlack) continue;
    heap->erase_if([this](const Due& due) { return events_.find(due.key) == nullptr; });
  }
}

Time EventQueue::next_time() {
  if (!instant_.empty()) return now();
  Time next = kNever;
  for (Heap<Due>* heap : {&later_, &ends_}) {
    while (!heap->empty() && events_.find(heap->first().key) == nullptr) heap->pop();
    if (!heap->empty()) next = std::min(next, heap->first().time);
  }
  return next;
}

/// It passes over instants whose events have all been cancelled. Some event must be left.
void EventQueue::start_next_instant() {
  const auto first_time = [](const Heap<Due>& heap) {
    return heap.empty() ? kNever : heap.first().time;
  };
  while (instant_.empty()) {
    current_.time = std::min(first_time(later_), first_time(ends_));
    instant_key_ = subkey(tie_key_, now());
    for (Heap<Due>* heap : {&later_, &ends_}) {
      while (first_time(*heap) == now()) {
        const EventKey key = heap->pop().key;
        if (const Event* event = events_.find(key)) place_in_instant(key, *event);
      }
    }
  }
  for (const Due& soon : later_.top()) events_.prefetch(soon.key);
}

void EventQueue::warm_up(Footprint& footprint) {
  const Event* soonest = later_.empty() ? nullptr : events_.find(later_.first().key);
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
    const Event event = events_.take(key);
    current_.device = event.device;
    event.action();
    return true;
  }
  return false;
}

void EventQueue::clear() {
  instant_.clear();
  later_.clear();
  ends_.clear();
  events_.clear();
}

}  // namespace starling
