// A header of 0.1.0. It keeps the plug-ins that were written for it compiling.
#pragma once

#include <algorithm>
#include "devices/device.h"
#include "devices/strategy.h"

namespace starling {

/// A device that in each round takes some steps, sends to neighbours, and mixes in what it got.
class RoundLearner : public Device {
 public:
  static Schema parameters() {
    return {{"steps",
             Type::kInteger,
             "1",
             "On its own data in each round; 0 only mixes.",
             {.max = 1e6}}};
  }

  using Device::Device;

  Task<> on_round() final {
    if (settings().count("steps") > 0) co_await own_steps(settings().count("steps"), step_gain());
    share();
  }
  void on_message(DeviceId from, const Message& message) final { received_.emplace(from, message); }
  void after_round() final { mix(std::exchange(received_, {})); }

 protected:
  using Received = std::map<DeviceId, Message>;

  virtual double step_gain() const { return 1; }
  virtual void share() = 0;
  virtual void mix(const Received& received) = 0;

  /// With its degree, from which the receiver works out the link's weight.
  void send_to_all(const Message::Part& part) const {
    for (const DeviceId neighbour : neighbours())
      send(neighbour, {MessageKind::kModel, {degree()}, {part}});
  }
  /// 1 / (1 + the larger degree): symmetric, so mixing keeps the mean (Xiao and Boyd, 2004).
  double metropolis_weight(const Message& message) const {
    return 1 / (1 + std::max(degree(), message.fields.at(0)));
  }

 private:
  double degree() const { return static_cast<double>(neighbours().size()); }

  Received received_;
};

template <class Kind>
Strategy in_rounds() {
  return {.make_device = make<Kind>(), .pace = Pace::kRounds, .needs_equal_sizes = true};
}

}  // namespace starling
