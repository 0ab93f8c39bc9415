#pragma once

#include <algorithm>

#include "devices/api/graph_devices.h"

namespace starling {

/// The receiver works out the link's weight from the sender's number of neighbours.
struct ModelAndDegree {
  static constexpr std::string_view kName = "model";
  int degree = 0;
  Message::Part model;
};

/// A device that in each round takes some steps, sends to neighbours, and mixes in what it got.
class StepAndMix : public RoundDevice {
 public:
  static Schema parameters() {
    return {{"steps",
             Type::kInteger,
             "1",
             "On its own data in each round; 0 only mixes.",
             {.max = 1e6}}};
  }

  using RoundDevice::RoundDevice;

 protected:
  virtual double step_gain() const { return 1; }
  virtual void share(const Round& round) = 0;
  virtual void mix(const Received& received) = 0;

  int degree() const { return degree_; }
  /// 1 / (1 + the larger degree): symmetric, so mixing keeps the mean (Xiao and Boyd, 2004).
  double metropolis_weight(const ModelAndDegree& theirs) const {
    return 1.0 / (1 + std::max(degree_, theirs.degree));
  }

 private:
  Task<> start_round(Round round) final {
    degree_ = static_cast<int>(round.neighbours().size());
    if (settings().count("steps") > 0) co_await own_steps(settings().count("steps"), step_gain());
    share(round);
  }
  void end_round(const Received& received) final { mix(received); }

  int degree_ = 0;
};

}  // namespace starling
