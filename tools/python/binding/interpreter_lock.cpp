#include "tools/python/binding/interpreter_lock.h"

namespace starling::python {
namespace {

/// Python would otherwise make and drop a state for one of our threads each time it takes the lock.
class KeptThreadState {
 public:
  KeptThreadState() {
    if (PyGILState_GetThisThreadState() != nullptr) return;
    PyGILState_Ensure();
    kept_ = PyEval_SaveThread();
  }
  ~KeptThreadState() {
    if (kept_ == nullptr) return;
    PyEval_RestoreThread(kept_);
    PyGILState_Release(PyGILState_UNLOCKED);
  }
  KeptThreadState(const KeptThreadState&) = delete;
  KeptThreadState& operator=(const KeptThreadState&) = delete;

 private:
  PyThreadState* kept_ = nullptr;
};

}  // namespace

InterpreterLock::InterpreterLock() {
  thread_local const KeptThreadState kept;
  state_ = PyGILState_Ensure();
}

InterpreterLock::~InterpreterLock() { PyGILState_Release(state_); }

SharedObject share(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* dropped) {
            const InterpreterLock lock;
            delete dropped;
          }};
}

}  // namespace starling::python
