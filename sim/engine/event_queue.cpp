#include "sim/engine/event_queue.h"

#include <algorithm>
#include <utility>

namespace starling {

inline bool EventQueue::Place::operator>(const Place& other) const {
  if (time != other.time) return time > other.time;
  if (phase != other.phase) return phase > other.phase;
  if (rank != other.rank) return rank > other.rank;
  return order != other.order ? order > other.order : serial > other.serial;
}

EventKey EventQueue::at(Time time, Phase phase, DeviceId device, std::function<void()> action,
                        std::uint64_t order) {
  if (time < now()) throw std::logic_error("an event was scheduled in the past");
  if (time == kNever) return {};
  const EventKey key = events_.add({device, std::move(action)});
  std::vector<Place>& heap = time == now() ? soon_ : later_;
  heap.push_back(
      {time, phase == Phase::kTurn ? 0 : rank(time, device), order, key.serial, key.cell, phase});
  std::ranges::push_heap(heap, std::greater());
  return key;
}

void EventQueue::cancel(EventKey key) {
  if (events_.find(key) == nullptr) return;
  events_.take(key);
  constexpr std::size_t kSlack = 64;
  if (later_.size() < (2 * events_.size()) + kSlack) return;
  std::erase_if(later_,
                [this](const Place& place) { return events_.find(place.key()) == nullptr; });
  std::ranges::make_heap(later_, std::greater());
}

bool EventQueue::step() {
  while (!empty()) {
    const bool is_soon = later_.empty() || (!soon_.empty() && later_.front() > soon_.front());
    std::vector<Place>& heap = is_soon ? soon_ : later_;
    std::ranges::pop_heap(heap, std::greater());
    const Place next = heap.back();
    heap.pop_back();
    if (events_.find(next.key()) == nullptr) continue;
    const Event event = events_.take(next.key());
    current_ = {.device = event.device, .time = next.time};
    event.action();
    return true;
  }
  return false;
}

void EventQueue::clear() {
  soon_.clear();
  later_.clear();
  events_.clear();
}

}  // namespace starling
