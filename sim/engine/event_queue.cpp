#include "sim/engine/event_queue.h"

#include <algorithm>
#include <utility>

namespace starling {

/// Which of two events is first cannot be predicted, so it is worked out without a branch.
inline bool EventQueue::Place::operator>(const Place& other) const {
  if (((time ^ other.time) | static_cast<Time>(phase_and_rank ^ other.phase_and_rank)) == 0)
    return order != other.order ? order > other.order : serial > other.serial;
  return time > other.time - (phase_and_rank > other.phase_and_rank ? 1 : 0);
}

/// As std::pop_heap, which would branch on that comparison.
inline EventQueue::Place EventQueue::pop(std::vector<Place>& heap) {
  const Place first = heap.front();
  const Place last = heap.back();
  heap.pop_back();
  const std::size_t size = heap.size();
  std::size_t hole = 0;
  for (std::size_t child = 1; child < size; child = (2 * hole) + 1) {
    child += static_cast<std::size_t>(child + 1 < size && heap[child] > heap[child + 1]);
    if (heap[child] > last) break;
    heap[std::exchange(hole, child)] = heap[child];
  }
  if (size > 0) heap[hole] = last;
  return first;
}

EventKey EventQueue::at(Time time, Phase phase, DeviceId device, std::function<void()>&& action,
                        std::uint64_t order) {
  if (time < now()) throw std::logic_error("an event was scheduled in the past");
  if (time == kNever) return {};
  const EventKey key = events_.add({device, std::move(action)});
  constexpr unsigned kPhaseBits = 4;
  const Place place{time,
                    (static_cast<std::uint64_t>(phase) << (64 - kPhaseBits)) |
                        (phase == Phase::kTurn ? 0 : rank(time, device) >> kPhaseBits),
                    order, key.serial, key.cell};
  std::vector<Place>& heap = time == now() ? soon_ : phase == Phase::kContactEnd ? ends_ : later_;
  std::size_t hole = heap.size();
  heap.emplace_back();
  for (; hole > 0 && heap[(hole - 1) / 2] > place; hole = (hole - 1) / 2)
    heap[hole] = heap[(hole - 1) / 2];
  heap[hole] = place;
  return key;
}

void EventQueue::cancel(EventKey key) {
  if (events_.find(key) == nullptr) return;
  events_.take(key);
  constexpr std::size_t kSlack = 64;
  for (std::vector<Place>* heap : {&later_, &ends_}) {
    if (heap->size() < (2 * events_.size()) + kSlack) continue;
    std::erase_if(*heap,
                  [this](const Place& place) { return events_.find(place.key()) == nullptr; });
    std::ranges::make_heap(*heap, std::greater());
  }
}

bool EventQueue::step() {
  while (!empty()) {
    std::vector<Place>* first = &soon_;
    for (std::vector<Place>* heap : {&later_, &ends_}) {
      if (first->empty() || (!heap->empty() && first->front() > heap->front())) first = heap;
    }
    const Place next = pop(*first);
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
  ends_.clear();
  events_.clear();
}

}  // namespace starling
