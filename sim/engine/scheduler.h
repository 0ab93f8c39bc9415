#pragma once

#include <coroutine>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "sim/base/prefetch.h"
#include "sim/engine/event_queue.h"
#include "sim/engine/slab.h"
#include "sim/engine/task.h"

namespace starling {

/// What a task works on. Whoever spawns tasks derives from this, and finds it again while one runs.
struct TaskContext {};

/// Runs devices' coroutines on one thread, in the order of an EventQueue.
class Scheduler {
 public:
  /// Lets someone end one wait of one task. The default names none.
  struct Ticket {
    SlabKey task;
    std::uint64_t wait = 0;
  };

  /// Suspends the running task when it is awaited.
  struct [[nodiscard]] Wait : std::suspend_always {
    void await_suspend(std::coroutine_handle<> waiter) const { scheduler->park(waiter, *this); }

    Scheduler* scheduler;
    const char* what;
    Time until;
    Phase phase;
    Ticket* ticket = nullptr;
  };

  explicit Scheduler(std::uint64_t seed) : events_(seed) {}
  ~Scheduler() { shut_down(); }
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  EventQueue& events() { return events_; }
  Time now() const { return events_.now(); }

  /// That of the task that is running, or null.
  TaskContext* context() const { return context_; }

  /// Starts a task for a device, later in this instant.
  void spawn(DeviceId device, Task<> task, TaskContext* context = nullptr);
  /// The same for `start()`. It lives as long as the task, so it may be a coroutine lambda.
  void spawn(DeviceId device, std::function<Task<>()> start);

  Wait sleep_until(Time time);
  /// Lets all others finish this instant, so that a loop which takes no time cannot starve them.
  Wait take_turn() { return {{}, this, "its turn", now(), Phase::kTurn}; }
  /// Stores a ticket and waits until it is woken or `deadline` has passed. `what` is a literal.
  Wait wait(Ticket& ticket, const char* what, Time deadline = kNever) {
    return {{}, this, what, std::max(deadline, now()), Phase::kDeadline, &ticket};
  }
  /// Does nothing if the ticket's wait is over.
  void wake(const Ticket& ticket);

  /// Runs the next event; false if there is none. What a task throws comes out as a RunError.
  bool step();
  /// Who waits for what, to explain a stuck run.
  std::vector<std::pair<DeviceId, const char*>> waiting() const;
  /// Destroys all events and unfinished tasks, while the things they refer to still exist.
  void shut_down();

 private:
  static constexpr std::size_t kUsualFrameBytes = 640;  ///< Of a coroutine, for prefetching.

  struct Spawned {
    Task<> task;
    DeviceId device;
    std::coroutine_handle<> innermost;  ///< The coroutine that goes on when the task is resumed.
    TaskContext* context = nullptr;
    const char* waits_for = "its start";
    std::uint64_t waits_ended = 0;
    EventKey wake_up;
  };

  void park(std::coroutine_handle<> waiter, const Wait& wait);
  void resume_at(Time time, Phase phase, SlabKey key);
  void resume(SlabKey key);

  EventQueue events_;
  Slab<Spawned> tasks_;
  SlabKey running_;
  TaskContext* context_ = nullptr;
};

// Each contact calls these several times.

inline void Scheduler::spawn(DeviceId device, Task<> task, TaskContext* context) {
  const std::coroutine_handle<> start = task.handle_;
  resume_at(now(), Phase::kDevice, tasks_.add(std::move(task), device, start, context));
}

inline Scheduler::Wait Scheduler::sleep_until(Time time) {
  if (time == kNever) throw std::overflow_error("virtual time ran past its limit of 292 years");
  return {{}, this, "time to pass", time, Phase::kDevice};
}

inline void Scheduler::park(std::coroutine_handle<> waiter, const Wait& wait) {
  Spawned& task = tasks_[running_];
  task.innermost = waiter;
  task.waits_for = wait.what;
  if (wait.ticket != nullptr) *wait.ticket = {running_, task.waits_ended};
  resume_at(wait.until, wait.phase, running_);
}

inline void Scheduler::wake(const Ticket& ticket) {
  const Spawned* task = tasks_.find(ticket.task);
  if (task == nullptr || task->waits_ended != ticket.wait) return;
  prefetch(task->innermost.address(), kUsualFrameBytes);
  events_.cancel(task->wake_up);
  resume_at(now(), Phase::kDevice, ticket.task);
}

inline void Scheduler::resume_at(Time time, Phase phase, SlabKey key) {
  Spawned& task = tasks_[key];
  task.wake_up = events_.at(time, phase, task.device, [this, key] { resume(key); });
}

}  // namespace starling
