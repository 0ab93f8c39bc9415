#pragma once

#include <functional>
#include <optional>
#include <vector>
#include "sim/churn/availability.h"
#include "sim/engine/scheduler.h"

namespace starling {

/// Who is online. A server always is.
class Presence {
 public:
  /// Without an `availability`, all stay online until they retire. `on_change` also hears of a
  /// device that retires while it is offline.
  Presence(Scheduler& scheduler, int devices, Availability availability,
           std::function<void(DeviceId, bool online)> on_change);

  bool is_online(DeviceId id) const {
    return offline_ == 0 || id >= std::ssize(states_) || states_[id] == State::kOnline;
  }
  bool is_retired(DeviceId id) const {
    return retired_ > 0 && id < std::ssize(states_) && states_[id] == State::kRetired;
  }
  int offline_count() const { return offline_; }
  int retired_count() const { return retired_; }
  /// How many tasks are in wait_for_return().
  int waiting_count() const { return static_cast<int>(waiters_.size()); }

  /// Takes it offline for good, later in this instant.
  void retire(DeviceId id);
  /// Waits until any device comes online.
  Scheduler::Wait wait_for_return() {
    return scheduler_->wait(waiters_.emplace_back(), "a client to come online");
  }

 private:
  enum class State : std::uint8_t { kOnline, kOffline, kRetired };

  void schedule(DeviceId id, Time time, State state);
  void play(DeviceId id, const std::optional<Period>& period);
  void change(DeviceId id, State state);

  Scheduler* scheduler_;
  Availability availability_;
  std::function<void(DeviceId, bool)> on_change_;
  std::vector<State> states_;
  int offline_ = 0;
  int retired_ = 0;
  std::vector<Scheduler::Ticket> waiters_;
};

}  // namespace starling
