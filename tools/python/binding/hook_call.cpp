#include "tools/python/binding/hook_call.h"

#include <nanobind/stl/string.h>
#include <atomic>
#include "sim/io/strings.h"
#include "tools/python/binding/conversions.h"

namespace starling::python {
namespace {

Serial next_serial() {
  static std::atomic<Serial> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

struct Running {
  static inline thread_local HookCall* call = nullptr;
  /// A thread for each hook that is running. Python's lock guards it.
  static inline std::vector<unsigned long> threads;
};

nb::object from_errors(const char* name) {
  return nb::module_::import_("starling._errors").attr(name);
}

/// Before Python 3.12, an exception becomes an object with a traceback only as it is described.
nb::handle exception_in(const nb::python_error& error) {
  std::ignore = error.what();
  return error.value();
}

}  // namespace

Actor::Actor(SharedObject make, Device* device, const Weights& model)
    : serial_(next_serial()),
      make_(std::move(make)),
      device_(device),
      outline_{.size = model.size, .space = model.space} {}

Actor::~Actor() {
  if (!object_.is_valid()) return;
  const InterpreterLock lock;
  object_.reset();
}

nb::handle Actor::object() {
  if (!object_.is_valid()) object_ = (*make_)(serial_);
  return object_;
}

class HookCall::Turn {
 public:
  explicit Turn(HookCall* call) : outer_(std::exchange(Running::call, call)) {
    Running::threads.push_back(thread_);
  }
  ~Turn() {
    Running::threads.erase(std::ranges::find(Running::threads, thread_));
    Running::call = outer_;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  InterpreterLock lock_;
  HookCall* outer_;
  unsigned long thread_ = PyThread_get_thread_ident();
};

HookCall::HookCall(Actor& actor, const Hook& hook)
    : serial_(next_serial()), actor_(&actor), hook_(&hook) {}

HookCall::~HookCall() {
  if (!coroutine_.is_valid()) return;
  // Its device has halted or its run is over, so what its finally blocks do has no effect.
  const Turn nobody(nullptr);
  Py_XDECREF(PyObject_CallMethod(coroutine_.ptr(), "close", nullptr));
  PyErr_Clear();
  coroutine_.reset();
}

Task<> HookCall::play(Actor* actor, Hook hook) {
  HookCall call(*actor, hook);
  call.begin();
  while (call.coroutine_.is_valid()) {
    Task<Outcome> wait = std::move(*call.wait_);
    call.wait_.reset();
    Outcome outcome;
    std::optional<std::string> refusal;
    try {
      outcome = co_await wait;
    } catch (const std::logic_error& error) {
      refusal = error.what();
    }
    if (refusal) {
      call.resume_with_error(*refusal);
    } else {
      call.resume(outcome);
    }
  }
}

void HookCall::call_at_once(Actor& actor, const Hook& hook) {
  HookCall call(actor, hook);
  call.begin();
  while (call.coroutine_.is_valid()) {
    call.wait_.reset();
    call.resume_with_error(
        text("{}() takes virtual time, but {} may take none", call.wait_name_, hook.method + 1));
  }
}

void HookCall::take_turn(const std::function<void()>& step) {
  const Turn turn(this);
  try {
    step();
  } catch (const nb::python_error& error) {
    coroutine_.reset();
    if (!unwinding_)
      throw std::runtime_error(nb::cast<std::string>(from_errors("record")(exception_in(error))));
  }
  if (unwinding_) std::rethrow_exception(unwinding_);
}

void HookCall::begin() {
  take_turn([this] {
    const nb::object method = actor_->object().attr(hook_->method);
    nb::object result = hook_->argument ? method(serial_, hook_->argument()) : method(serial_);
    if (!PyCoro_CheckExact(result.ptr()) && !PyGen_Check(result.ptr())) return finish(result);
    coroutine_ = std::move(result);
    send(nb::none());
  });
}

void HookCall::resume(const Outcome& outcome) {
  take_turn([&] { send(std::visit([](const auto& each) { return to_python(each); }, outcome)); });
}

void HookCall::resume_with_error(const std::string& cause) {
  take_turn([&] {
    try {
      require_a_wait(coroutine_.attr("throw")(nb::handle(PyExc_ValueError)(cause)));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_StopIteration)) throw;
      finish(exception_in(error).attr("value"));
    }
  });
}

void HookCall::send(nb::handle value) {
  PyObject* result = nullptr;
  const PySendResult state = PyIter_Send(coroutine_.ptr(), value.ptr(), &result);
  if (state == PYGEN_ERROR) throw nb::python_error();
  const nb::object owned = nb::steal(result);
  if (state == PYGEN_RETURN) return finish(owned);
  require_a_wait(owned);
}

void HookCall::require_a_wait(nb::handle yielded) const {
  if (unwinding_ || (wait_ && yielded.is_none())) return;
  throw std::runtime_error(
      text("{} awaits something that is not Starling's, or awaits one thing twice. To let virtual "
           "time pass, await self.pause(seconds)",
           hook_->method + 1));
}

void HookCall::finish(nb::handle result) {
  const nb::object kept = nb::borrow(result);
  coroutine_.reset();
  if (unwinding_) return;
  if (wait_)
    throw std::runtime_error(text("{} called {}() without await", hook_->method + 1, wait_name_));
  if (hook_->on_return) hook_->on_return(kept);
}

HookCall& HookCall::running() {
  if (Running::call == nullptr) {
    throw std::logic_error(
        "devices, contacts and handles work only within a strategy's hooks, while their run goes "
        "on. To keep a number, log it with log_metric; to keep models, set output.models");
  }
  return *Running::call;
}

Device& HookCall::device_of(Serial actor) {
  const Actor& own = running().actor();
  if (own.serial() != actor) {
    throw std::logic_error(
        "this is another device, or one of another run. A device knows of others only by messages");
  }
  return *own.device();
}

void HookCall::refuse_stale_scope() {
  throw std::logic_error("a contact or a round works only within the hook that it was given to");
}

void HookCall::wait_for(const char* name, Task<Outcome> task) {
  HookCall& call = running();
  if (call.wait_) throw std::logic_error(text("{}() was called without await", call.wait_name_));
  call.wait_.emplace(std::move(task));
  call.wait_name_ = name;
}

bool HookCall::unwind_with(const std::exception_ptr& error) {
  if (Running::call == nullptr) return false;
  Running::call->unwinding_ = error;
  PyErr_SetNone(from_errors("Unwinding").ptr());
  return true;
}

void HookCall::break_off_all() {
  const nb::object unwinding = from_errors("Unwinding");
  for (const unsigned long thread : Running::threads)
    PyThreadState_SetAsyncExc(thread, unwinding.ptr());
}

}  // namespace starling::python
