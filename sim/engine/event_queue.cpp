#include "sim/engine/event_queue.h"

#include <utility>

namespace starling {

EventKey EventQueue::at(Time time, Phase phase, DeviceId device, std::function<void()> action) {
  if (time < now()) throw std::logic_error("an event was scheduled in the past");
  if (time == kNever) return {};
  const std::uint64_t rank = phase == Phase::kTurn ? 0 : subkey(subkey(tie_key_, time), device);
  const EventKey key{time, phase, rank, ++sequence_};
  events_.emplace(key, Event{device, std::move(action)});
  return key;
}

bool EventQueue::step() {
  if (events_.empty()) return false;
  const auto event = events_.extract(events_.begin());
  current_ = {.device = event.mapped().device, .time = event.key().time};
  event.mapped().action();
  return true;
}

}  // namespace starling
