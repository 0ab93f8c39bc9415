#include "sim/churn/presence.h"

#include <utility>

namespace starling {

Presence::Presence(Scheduler& scheduler, int devices, Availability availability,
                   std::function<void(DeviceId, bool)> on_change)
    : scheduler_(&scheduler),
      availability_(std::move(availability)),
      on_change_(std::move(on_change)),
      states_(devices) {
  for (DeviceId id = 0; availability_ && id < devices; ++id) {
    const std::optional<Period> first = availability_(id);
    if (!first || first->start > 0) {
      states_[id] = State::kOffline;
      ++offline_;
    }
    play(id, first);
  }
}

void Presence::schedule(DeviceId id, Time time, State state) {
  scheduler_->events().at(time, Phase::kPresence, id, [this, id, state] {
    if (is_retired(id)) return;
    change(id, state);
    if (state == State::kOffline) play(id, availability_(id));
  });
}

void Presence::play(DeviceId id, const std::optional<Period>& period) {
  if (!period) return;
  schedule(id, std::max<Time>(period->start, 0), State::kOnline);
  schedule(id, period->end, State::kOffline);
}

void Presence::retire(DeviceId id) { schedule(id, scheduler_->now(), State::kRetired); }

void Presence::change(DeviceId id, State state) {
  const bool online = state == State::kOnline;
  const State before = std::exchange(states_[id], state);
  if (before == state) return;
  if (online || before == State::kOnline) offline_ += online ? -1 : 1;
  if (state == State::kRetired) ++retired_;
  on_change_(id, online);
  if (!online) return;
  for (const Scheduler::Ticket& waiter : waiters_) scheduler_->wake(waiter);
  waiters_.clear();
}

}  // namespace starling
