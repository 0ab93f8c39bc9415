#pragma once

#include "models/backend/cpu/kernels.h"
#include "models/backend/torch/runtime/per_model.h"
#include "models/ops/ops.h"

namespace starling {

/// Takes optimizer steps in place, on weights [models, count] and their state.
class Stepper {
 public:
  /// The ops, one for each model, may differ in their rate, schedule and steps before. An undefined
  /// `state` is a fresh one.
  Stepper(const Runtime& runtime, const Layout& layout, std::vector<ApplyOp> ops,
          const at::Tensor& weights, at::Tensor state);

  /// Leaves all but the first `models` as they are from now on.
  void keep_stepping(std::int64_t models);
  /// Of the models that are still stepping, in Runtime::training_type().
  const at::Tensor& weights() const { return weights_; }
  /// Undefined unless the rule scales the loss.
  at::Tensor loss_scale() const {
    return rule_.precision == UpdateRule::Precision::kMixed ? scalar(kScale) : at::Tensor();
  }
  /// The weights, in the type that they came in, and the state of all the models.
  std::vector<at::Tensor> results() const;
  /// From now on, the trained part of each row is added to that model's gradient.
  void add_to_gradients(const at::Tensor& offsets) { offsets_ = runtime_->for_training(offsets); }

  /// The rate of a model's next step.
  double lr(std::int64_t model) const {
    const ApplyOp& op = ops_[model];
    return op.rule.lr * op.rule.schedule.at(op.steps_before + steps_);
  }
  double statistics_rate() const { return rule_.statistics_rate; }
  /// It may overwrite the gradient if there are offsets.
  void step(const at::Tensor& gradient);
  /// Whether next_update() says all that a step does, so that it can be part of the backward pass.
  bool may_skip_the_gradient() const { return has_tuned_update() && rule_.clip_norm == 0; }
  template <class T>
  Update<T> next_update() const;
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
  template <class NumberOf>
  PerModel for_each_model(const NumberOf& number_of) const {
    return {*runtime_, weights_.size(0), number_of};
  }
  /// What the direction of a step is multiplied by.
  PerModel minus_lr() const;
  /// How much of a running mean that began at zero has built up, the step under way included.
  double built_up(double decay, std::int64_t model) const;
  void decay_weights(const at::Tensor& w) const;
  bool has_tuned_update() const;
  Rounding rounding() const;
  void step_statistics(const at::Tensor& weights, const at::Tensor& gradient) const;
  void step_with_tensors(const at::Tensor& gradient) const;
  at::Tensor clipped(const at::Tensor& gradient) const;
  void sgd(const at::Tensor& w, const at::Tensor& g) const;
  void adam(const at::Tensor& w, const at::Tensor& g) const;
  void mixed_adam(const at::Tensor& w, const at::Tensor& gradient) const;
  void adadelta(const at::Tensor& w, const at::Tensor& g) const;
  void rms_prop(const at::Tensor& w, const at::Tensor& g) const;
  void server_adam(const at::Tensor& w, const at::Tensor& g) const;
  void plug_in(const at::Tensor& w, const at::Tensor& g) const;

  const Runtime* runtime_;
  const Layout* layout_;
  std::vector<ApplyOp> ops_;
  UpdateRule rule_;  ///< For all that the models share.
  std::int64_t steps_ = 0;
  at::Tensor weights_;
  at::Tensor state_;
  at::Tensor offsets_;
  at::Tensor rate_shares_;  ///< For each trained number. It is undefined if they are all 1.
  at::Tensor all_weights_, all_state_;
};

}  // namespace starling
