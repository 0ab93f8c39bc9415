#include "sim/engine/scheduler.h"
#include "sim/base/memory_limit.h"

#include <algorithm>
#include <exception>

namespace starling {
namespace {

Task<> keep_and_run(std::function<Task<>()> start) { co_await start(); }

}  // namespace

void Scheduler::spawn(DeviceId device, Task<> task, TaskContext* context) {
  const std::coroutine_handle<> start = task.handle_;
  resume_at(now(), Phase::kDevice, tasks_.add(std::move(task), device, start, context).cell);
}

void Scheduler::spawn(DeviceId device, std::function<Task<>()> start) {
  spawn(device, keep_and_run(std::move(start)));
}

Scheduler::Wait Scheduler::sleep_until(Time time) {
  if (time == kNever) throw std::overflow_error("virtual time ran past its limit of 292 years");
  return {{}, this, "time to pass", time, Phase::kDevice};
}

void Scheduler::park(std::coroutine_handle<> waiter, const Wait& wait) {
  Spawned& task = tasks_.in_cell(running_.cell);
  task.innermost = waiter;
  task.waits_for = wait.what;
  if (wait.ticket != nullptr) *wait.ticket = {running_, task.waits_ended};
  resume_at(wait.until, wait.phase, running_.cell);
}

void Scheduler::wake(const Ticket& ticket) {
  const Spawned* task = tasks_.find(ticket.task);
  if (task == nullptr || task->waits_ended != ticket.wait) return;
  events_.cancel(task->wake_up);
  resume_at(now(), Phase::kDevice, ticket.task.cell);
}

void Scheduler::resume_at(Time time, Phase phase, std::size_t cell) {
  Spawned& task = tasks_.in_cell(cell);
  task.wake_up = events_.at(time, phase, task.device, [this, cell] { resume(cell); });
}

void Scheduler::resume(std::size_t cell) {
  running_ = tasks_.key_of(cell);
  ++tasks_.in_cell(cell).waits_ended;
  context_ = tasks_.in_cell(cell).context;
  tasks_.in_cell(cell).innermost.resume();
  context_ = nullptr;
  if (tasks_.in_cell(cell).task.handle_.done()) tasks_.take(running_).task.await_resume();
}

bool Scheduler::step() {
  try {
    return events_.step();
  } catch (const RunError&) {
    throw;
  } catch (const Abandoned&) {
    throw;
  } catch (const std::exception& error) {
    throw RunError(events_.current(), cause_of(error));
  }
}

std::vector<std::pair<DeviceId, const char*>> Scheduler::waiting() const {
  std::vector<std::pair<DeviceId, const char*>> waits;
  waits.reserve(tasks_.size());
  tasks_.for_each([&](const Spawned& task) { waits.emplace_back(task.device, task.waits_for); });
  std::ranges::stable_sort(waits, {}, &std::pair<DeviceId, const char*>::first);
  return waits;
}

void Scheduler::shut_down() {
  tasks_.clear();
  events_.clear();
}

}  // namespace starling
