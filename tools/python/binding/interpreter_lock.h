#pragma once

#include <nanobind/nanobind.h>
#include <memory>

namespace starling::python {

namespace nb = nanobind;

/// Holds Python's lock, on any thread.
class InterpreterLock {
 public:
  InterpreterLock();
  ~InterpreterLock();
  InterpreterLock(const InterpreterLock&) = delete;
  InterpreterLock& operator=(const InterpreterLock&) = delete;

 private:
  PyGILState_STATE state_;
};

/// A Python object that may be copied and dropped without the lock.
using SharedObject = std::shared_ptr<const nb::object>;
SharedObject share(nb::object object);

}  // namespace starling::python
