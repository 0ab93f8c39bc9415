// Public API.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "sim/engine/recycling.h"

// These surround a coroutine template in a header. GCC takes its frame for a class of the header,
// and would warn when a plug-in gives it a type from an anonymous namespace.
#if defined(__GNUC__) && !defined(__clang__)
#define STARLING_BEGIN_TASK_TEMPLATE \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wsubobject-linkage\"")
#define STARLING_END_TASK_TEMPLATE _Pragma("GCC diagnostic pop")
#else
#define STARLING_BEGIN_TASK_TEMPLATE
#define STARLING_END_TASK_TEMPLATE
#endif

namespace starling {
namespace detail {

template <class Result>
struct TaskResult {
  void return_value(const Result& result) { value.emplace(result); }
  void return_value(Result&& result) { value.emplace(std::move(result)); }
  Result take() { return std::move(*value); }

  std::optional<Result> value;
};

template <>
struct TaskResult<void> {
  void return_void() {}
  void take() {}
};

}  // namespace detail

/// Something that takes virtual time and then gives a `Result`. It starts when it is awaited.
template <class Result = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::TaskResult<Result>, detail::Recycled {
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> task) noexcept {
        return task.promise().caller;
      }
    };

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { error = std::current_exception(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    std::exception_ptr error;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // The compiler calls these three for `co_await`. The task runs inside the first, so that a loop
  // over tasks which never wait does not deepen the stack.
  bool await_ready() {
    handle_.resume();
    return handle_.done();
  }
  void await_suspend(std::coroutine_handle<> caller) { handle_.promise().caller = caller; }
  Result await_resume() {
    if (handle_.promise().error) std::rethrow_exception(handle_.promise().error);
    return handle_.promise().take();
  }

 private:
  friend class Scheduler;
  using Handle = std::coroutine_handle<promise_type>;

  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

STARLING_BEGIN_TASK_TEMPLATE
/// The waits of every contact are plain awaiters, since a coroutine costs more than they do. Each
/// converts to a Task through this, for one who keeps or returns it.
template <class Awaiter>
auto task_of(Awaiter awaiter) -> Task<decltype(awaiter.await_resume())> {
  co_return co_await awaiter;
}
STARLING_END_TASK_TEMPLATE

}  // namespace starling
