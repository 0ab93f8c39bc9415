#include "sim/engine/scheduler.h"
#include "sim/base/memory_limit.h"

#include <algorithm>
#include <exception>

namespace starling {

void Scheduler::spawn(DeviceId device, std::function<Task<>()> start) {
  constexpr auto kKeepAndRun = [](std::function<Task<>()> kept) -> Task<> { co_await kept(); };
  spawn(device, kKeepAndRun(std::move(start)));
}

void Scheduler::resume(SlabKey key) {
  running_ = key;
  Spawned& task = tasks_[key];
  prefetch(task.innermost.address(), kUsualFrameBytes / 2);
  __builtin_prefetch(task.task.handle_.address());
  ++task.waits_ended;
  context_ = task.context;
  task.innermost.resume();  // It may spawn others, which moves `task`.
  context_ = nullptr;
  if (tasks_[key].task.handle_.done()) tasks_.take(key).task.await_resume();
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
  for (const SlabKey key : tasks_.keys())
    waits.emplace_back(tasks_[key].device, tasks_[key].waits_for);
  std::ranges::stable_sort(waits, {}, &std::pair<DeviceId, const char*>::first);
  return waits;
}

void Scheduler::shut_down() {
  tasks_.clear();
  events_.clear();
}

}  // namespace starling
