#pragma once

#include "models/op_fields.h"
#include "models/torch/runtime.h"

namespace starling {

/// Takes optimizer steps in place, on weights [models, count] and their state.
class Stepper {
 public:
  /// An undefined `state` is a fresh one.
  Stepper(const Runtime& runtime, const Layout& layout, const ApplyOp& op, at::Tensor weights,
          at::Tensor state);

  const at::Tensor& weights() const { return weights_; }
  const at::Tensor& state() const { return state_; }
  /// Undefined unless the rule scales the loss.
  at::Tensor loss_scale() const {
    return rule_.precision == UpdateRule::Precision::kMixed ? scalar(kScale) : at::Tensor();
  }

  /// The rate of the next step.
  double lr() const { return rule_.lr * rule_.schedule.at(steps_); }
  void step(const at::Tensor& gradient);
  /// Counts a step that was taken by other means.
  void count_step() { ++steps_; }

 private:
  /// A mixed-precision state ends with these.
  enum Scalar : std::uint8_t { kScale, kCleanSteps, kStepsTaken, kScalars };

  at::Tensor scalar(Scalar which) const {
    return state_.narrow(1, (2 * layout_->count) + which, 1);
  }
  at::Tensor vector(int which) const {
    return state_.narrow(1, which * layout_->count, layout_->trainable);
  }
  bool try_fused(const at::Tensor& gradient, double lr) const;
  at::Tensor clipped(const at::Tensor& gradient) const;
  void sgd(const at::Tensor& w, const at::Tensor& g, double lr) const;
  void adam(const at::Tensor& w, const at::Tensor& g, double lr) const;
  void mixed_adam(const at::Tensor& w, const at::Tensor& gradient, double lr) const;
  void adadelta(const at::Tensor& w, const at::Tensor& g, double lr) const;
  void server_adam(const at::Tensor& w, const at::Tensor& g, double lr) const;

  const Runtime* runtime_;
  const Layout* layout_;
  UpdateRule rule_;
  std::int64_t steps_;
  at::Tensor weights_;
  at::Tensor state_;
};

}  // namespace starling
