#pragma once

#include <functional>
#include <variant>
#include "devices/api/graph_devices.h"
#include "devices/federation/federated_client.h"
#include "tools/python/binding/interpreter_lock.h"

// Python holds no pointer into a run. It names a device or a contact by a serial number, which is
// valid only while a hook of that device is running, so nothing that it keeps can dangle.

namespace starling::python {

using Serial = std::uint64_t;

/// The Python object behind a device, a selector or an aggregator.
class Actor {
 public:
  /// `make(serial)` is called before its first hook. An aggregator has no device.
  Actor(SharedObject make, Device* device, const Weights& model);
  ~Actor();
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;

  Serial serial() const { return serial_; }
  Device* device() const { return device_; }
  /// It has no numbers, only a size and a space.
  const Weights& outline() const { return outline_; }
  nb::handle object();

 private:
  Serial serial_;
  SharedObject make_;
  Device* device_;
  Weights outline_;
  nb::object object_;
};

/// What a client has for the length of one round.
struct ClientRound {
  const LocalRound* round;
  Optimizer* optimizer;
  Value* eager_state;  ///< See Trainer::train_eagerly. It lasts from round to round.
};

/// One call of a method of an actor's object, which gets the call's serial and then `argument()`.
struct Hook {
  const char* method;
  std::variant<std::monostate, Contact*, Round*, Neighbourhood*, ClientRound*> scope;
  std::function<nb::object()> argument;
  std::function<void(nb::handle)> on_return;
};

/// What a hook can wait for.
using Outcome = std::variant<std::monostate, Weights, LazyNumber, Tensor, std::vector<Tensor>,
                             std::optional<Message>, std::vector<DeviceId>, std::vector<Reply>>;

/// Drives a hook, which may be a coroutine. Python's lock is held only while Python code runs.
class HookCall {
 public:
  /// Runs it to its end, through all of its waits.
  static Task<> play(Actor* actor, Hook hook);
  /// For a hook that may not wait.
  static void call_at_once(Actor& actor, const Hook& hook);

  /// The one whose Python code is running on this thread. It throws if there is none.
  static HookCall& running();
  /// The device of that call, which must be this actor's.
  static Device& device_of(Serial actor);
  /// The contact or the round of that call, which must be this call.
  template <class Scope>
  static Scope& scope_of(Serial call) {
    HookCall& own = running();
    if (own.serial_ != call) refuse_stale_scope();
    return *std::get<Scope*>(own.hook_->scope);
  }
  /// Python must next await this. `name` is that of the method which it called.
  static void wait_for(const char* name, Task<Outcome> task);

  /// Lets an error that is not the strategy's pass through its code, whatever that catches. False
  /// if no hook is running.
  static bool unwind_with(const std::exception_ptr& error);
  /// Stops the hooks that are running on any thread, even in a loop without end.
  static void break_off_all();

  HookCall(Actor& actor, const Hook& hook);
  ~HookCall();
  HookCall(const HookCall&) = delete;
  HookCall& operator=(const HookCall&) = delete;

  Actor& actor() const { return *actor_; }

 private:
  class Turn;

  [[noreturn]] static void refuse_stale_scope();
  /// Each runs Python until it waits or ends.
  void begin();
  void resume(const Outcome& outcome);
  void resume_with_error(const std::string& cause);
  void take_turn(const std::function<void()>& step);
  void send(nb::handle value);
  void finish(nb::handle result);
  void require_a_wait(nb::handle yielded) const;

  Serial serial_;
  Actor* actor_;
  const Hook* hook_;
  nb::object coroutine_;  ///< Set while it waits.
  std::optional<Task<Outcome>> wait_;
  const char* wait_name_ = "";
  std::exception_ptr unwinding_;
};

STARLING_BEGIN_TASK_TEMPLATE
template <class Result>
Task<Outcome> outcome_of(Task<Result> task) {
  if constexpr (std::is_void_v<Result>) {
    co_await task;
    co_return Outcome();
  } else {
    co_return Outcome(co_await task);
  }
}
STARLING_END_TASK_TEMPLATE

}  // namespace starling::python
