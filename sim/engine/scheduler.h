#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "sim/engine/event_queue.h"
#include "sim/engine/task.h"

namespace starling {

/// Runs devices' coroutines on one thread, in the order of an EventQueue.
class Scheduler {
 public:
  /// Lets someone wake a waiting coroutine. The default is nobody.
  using Ticket = SlabKey;

  explicit Scheduler(std::uint64_t seed);
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  EventQueue& events() { return events_; }
  Time now() const { return events_.now(); }

  /// Starts `start()` for a device at this instant. `start` lives as long as the task, so it may be
  /// a coroutine lambda.
  void spawn(DeviceId device, std::function<Task<>()> start);

  Task<> sleep_until(Time time);
  /// Lets all others finish this instant, so that a loop which takes no time cannot starve them.
  Task<> take_turn();
  /// Stores a ticket and waits until it is woken or `deadline` has passed. `what` is a literal.
  Task<> wait(Ticket& ticket, const char* what, Time deadline = kNever);
  /// Does nothing if the ticket's wait is over.
  void wake(Ticket ticket);

  /// Runs the next event; false if there is none. What a task throws comes out as a RunError.
  bool step();
  /// Who waits for what, to explain a stuck run.
  std::vector<std::pair<DeviceId, const char*>> waiting() const;
  /// Destroys all events and unfinished tasks, while the things they refer to still exist.
  void shut_down();

 private:
  struct Coroutines;

  Task<> park(Ticket& ticket, const char* what, Time until, Phase phase);
  void resume_at(Time time, Phase phase, Ticket ticket);

  EventQueue events_;
  std::unique_ptr<Coroutines> coroutines_;
};

}  // namespace starling
