// Public API.
#pragma once

#include <concepts>
#include <string_view>

#include "devices/api/device.h"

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
  static Schema parameters() {
    return {{"exchanges", Type::kInteger, "1",
             "The most times that the action repeats in one contact.", from_to(1, 1e6)}};
  }

  explicit Learner(const DeviceSetup& setup)
      : Device(setup), exchanges_(setup.settings->count("exchanges")) {}

 protected:
  /// Runs the action again and again, and records whether the contact was used.
  template <std::invocable Exchange>
  Task<> repeat(Exchange exchange);

 private:
  int exchanges_;
};

STARLING_BEGIN_TASK_TEMPLATE
template <std::invocable Exchange>
Task<> Learner::repeat(Exchange exchange) {
  for (int done = 0; done < exchanges_; ++done) {
    const Verdict verdict = co_await exchange();
    if (done == 0) note({verdict.declined_for.empty() ? "used" : "declined", verdict.declined_for});
    if (!verdict.completed) break;
  }
}
STARLING_END_TASK_TEMPLATE

/// A Learner that carries nothing from one exchange of a contact to the next.
class Exchanger : public Learner {
 public:
  using Learner::Learner;

  Task<> on_contact(Contact contact) final {
    return repeat([this, contact = std::move(contact)] { return exchange(contact); });
  }

 private:
  virtual Task<Verdict> exchange(Contact contact) = 0;
};

}  // namespace starling
