#pragma once

#include "tests/support/experiment.h"
#include "tests/support/oracle.h"

namespace starling {

/// Three numbers an example, four classes, and exact arithmetic and messages.
inline constexpr const char* kTinyWorld = R"(
data:
  name: synthetic
  features: 3
  classes: 4
  examples: 200
  test_examples: 40
  partition: {kind: labels, labels: 2, examples: 6}
model: 2nn
train: {optimizer: adam, lr: 0.01, l2: 0.01, batch_size: full}
network: {precision: float64}
runtime: {dtype: float64}
)";

/// Rounding differs between the product and the oracle by far less than this.
inline constexpr double kExact = 1e-9;

/// One learner's life, told step by step to the oracle. From the product it takes only the random
/// draws: initial weights, each device's examples, and the units of each sub-model.
class Script {
 public:
  using Vector = oracle::Vector;

  struct Ask {
    DeviceId peer = kNobody;
    int size = 0;  ///< 0 is the whole model.
    int model_bits = 64;
    int gradient_bits = 64;
    bool momentum_fill = true;
    int activation_bits = 0;
    double gain = 1;  ///< Of the gradient.
  };

  explicit Script(const Plan& plan, DeviceId learner = 0);

  oracle::Network network(int of_size) const;
  /// The next sub-model that the learner draws.
  oracle::Network draw_sub_model(int of_size);
  Vector gradient_on(const ExampleIds& examples) const;
  Vector gradient_on(DeviceId device) const {
    return gradient_on(plan_->world.devices->examples(device));
  }
  /// What the optimizer is given after a request.
  Vector fetch(const Ask& ask);

  void add(const Vector& change, double gain = 1) {
    weights = oracle::mix(1, weights, gain, change);
  }
  void own_step(double gain = 1) { add(optimizer.step(gradient_on(learner_)), gain); }
  void delegate(const Ask& ask, double gain = 1) { add(optimizer.step(fetch(ask)), gain); }

  int size;
  Vector weights;
  oracle::Adam optimizer;

 private:
  const Plan* plan_;
  DeviceId learner_;
  int requests_ = 0;
};

}  // namespace starling
