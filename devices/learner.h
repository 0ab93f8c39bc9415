#pragma once

#include <functional>
#include <string_view>

#include "devices/device.h"

namespace starling {

/// How one exchange went.
struct Verdict {
  std::string_view declined_for;  ///< A literal; empty if the exchange began.
  bool completed = false;
};

inline constexpr Verdict kCompleted{.completed = true};
inline constexpr Verdict kBrokenOff{};
constexpr Verdict declined(std::string_view reason) { return {.declined_for = reason}; }

/// A device that repeats one action at each contact, until it has done it `exchanges` times or
/// one does not complete.
class Learner : public Device {
 public:
  static Schema parameters();

  explicit Learner(const DeviceSetup& setup)
      : Device(setup), exchanges_(setup.settings->count("exchanges")) {}

 protected:
  /// Runs the action again and again, and records whether the contact was used.
  Task<> repeat(std::function<Task<Verdict>()> exchange);

 private:
  int exchanges_;
};

}  // namespace starling
