// Public API.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "sim/base/time.h"

namespace starling {

/// Where a piece of input came from. Line 0 means a whole file or a command-line option.
struct Location {
  std::string source;
  int line = 0;

  /// `message` with this place in front, as compilers write it.
  std::string say(const std::string& message) const {
    if (source.empty()) return message;
    return source + (line > 0 ? ":" + std::to_string(line) : "") + ": " + message;
  }
};

/// The user's input is wrong. The message says where, why, and what would be right.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  InputError(const Location& where, const std::string& message)
      : std::runtime_error(where.say(message)) {}
};

/// Thrown by an op whose result is no longer finite.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A run is given up for a reason outside it. No strategy or op is to blame.
class Abandoned : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The user asked the program to stop.
class Interrupted : public Abandoned {
 public:
  Interrupted() : Abandoned("interrupted") {}
};

/// The machine or the GPU is full. It fails one run, and the rest of a sweep goes on.
class OutOfMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Who did something, and when.
struct Origin {
  DeviceId device = kNobody;
  Time time = 0;
};

/// A strategy or an op failed during a run.
class RunError : public std::runtime_error {
 public:
  RunError(Origin origin, const std::string& cause, bool diverged = false)
      : std::runtime_error(cause), origin_(origin), diverged_(diverged) {}

  Origin origin() const { return origin_; }
  bool diverged() const { return diverged_; }

 private:
  Origin origin_;
  bool diverged_;
};

/// Calls a plug-in's code, and puts `who` in front of what that throws.
auto naming_errors(const std::string& who, const auto& call) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw std::runtime_error(who + " failed: " + error.what());
  } catch (...) {
    throw std::runtime_error(who + " threw something that is not a std::exception");
  }
}

}  // namespace starling
