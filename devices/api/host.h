// Public API.
#pragma once

#include <exception>
#include <string_view>
#include <variant>

#include "devices/api/tally.h"
#include "models/ops/handles.h"
#include "sim/engine/task.h"

namespace starling {

/// Unwinds the tasks of a device that has crashed or whose battery is empty. Let it pass.
struct Halted : std::exception {};

using MetricValue = std::variant<double, LazyNumber>;

/// What a device has of its own: a clock, a processor, randomness and data. A strategy reaches it
/// through its Participant and its Trainer. The simulator implements it, and so does FakeHost, for
/// tests.
class DeviceHost {
 public:
  virtual ~DeviceHost() = default;

  virtual Time now() const = 0;
  /// Has a task go on at `time`. It returns false if that may be at once.
  virtual bool wake_at(Time time, std::coroutine_handle<> task) = 0;

  /// How much of `needed` the device's battery lets it compute for.
  virtual Time computing_allowed(DeviceId device, Time needed) const = 0;
  /// Pays for computing that has ended. Throws Halted if the battery did not last.
  virtual void pay_for_computing(DeviceId device, Time spent, Time needed) = 0;

  /// The run's seed, from which every random stream is keyed.
  virtual std::uint64_t seed() const = 0;
  virtual Weights initial_model(int size) = 0;
  virtual Examples examples_of(DeviceId device, std::int64_t count) = 0;

  virtual void log(DeviceId device, std::string_view name, const MetricValue& value) = 0;
  /// It hears of all that a device adds to its Tally of these.
  virtual void count_steps(DeviceId /*device*/, std::int64_t /*steps*/) {}
  virtual void count_choice(DeviceId /*device*/, const Choice& /*choice*/) {}
  /// Counts a server's round, or an iteration of a device that runs freely. The run may evaluate
  /// or stop here.
  virtual Task<> finish_round(DeviceId device) = 0;
};

/// Await it to let virtual time pass.
struct [[nodiscard]] SleepUntil : std::suspend_always {
  bool await_suspend(std::coroutine_handle<> task) const { return host->wake_at(time, task); }

  DeviceHost* host;
  Time time;
};

}  // namespace starling
