// Public API.
#pragma once

#include "devices/api/participant.h"
#include "models/ops/statistics.h"
#include "models/ops/tracing/tracing.h"

namespace starling {

/// How a stretch of training differs from what `train` in the config says.
struct LocalTrainingOptions {
  double gain = 1;  ///< Multiplies each change.
  double extra_l2 = 0;
  double activation_gain = 1;
  Correction correction;
  /// It takes its batches from a second stream, so that the device's other training is as it would
  /// be without this.
  bool is_personal = false;
  std::int64_t steps_on_a_batch = 1;  ///< It must divide the steps.
  ParameterSet frozen;                ///< These stay as they are. It rules out a correction's hook.
  Labels only_labels;                 ///< See Loss.
  BoundFunction objective;            ///< In place of the task's loss. See objective_of().
  /// In place of its own. They are shuffled anew for each stretch, which starts with an epoch.
  std::optional<Examples> examples;
};

/// How a single gradient differs from that of a step.
struct GradientOptions {
  BoundFunction objective;
  bool has_l2 = true;  ///< It includes train.l2.
  /// The device has just made the forward pass with compute(), and so pays only for the backward
  /// one.
  bool follows_forward = false;
};

/// A device's examples, its processor and its optimizer. It computes one thing at a time, and each
/// call that gives a Task takes virtual time and energy.
class Trainer {
  /// Await it to spend time, FLOPs and energy.
  struct [[nodiscard]] Computing : SleepUntil {
    bool await_ready() const { return time <= host->now(); }
    void await_resume() const;

    Trainer* trainer;
    Time spent;  ///< Less than is needed if the battery does not last.
    Time needed;
    double flops;
  };

 public:
  /// Await it to train the device's own model.
  struct [[nodiscard]] OwnSteps {
    OwnSteps(Trainer& trainer, std::int64_t steps, double gain)
        : trainer(&trainer), steps(steps), gain(gain) {}

    bool await_ready();
    bool await_suspend(std::coroutine_handle<> task) const { return computing.await_suspend(task); }
    void await_resume();
    operator Task<>() && { return task_of(std::move(*this)); }

    Trainer* trainer;
    std::int64_t steps;
    double gain;
    std::unique_ptr<const LocalTrainingOptions> options;  ///< Null for the usual ones.
    Weights start;                                        ///< Empty unless it has begun.
    Batches batches;
    Computing computing{};
  };

  /// `model` and `tally` are the owner's.
  Trainer(const DeviceSetup& setup, const Participant& owner, Weights& model, Tally& tally);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  const TrainSettings& train_settings() const { return *train_; }
  const Examples& examples();
  std::int64_t example_count() const { return examples_.count; }
  /// Those of data.public, which every device has from the start. There must be some.
  Examples public_examples() const;
  /// Trains on these too from now on.
  void keep_examples(const Examples& more);

  /// One gradient on its own data, through its optimizer, with the change multiplied by `gain`.
  OwnSteps own_step(double gain = 1) { return own_steps(1, gain); }
  OwnSteps own_steps(std::int64_t steps, double gain = 1) { return {*this, steps, gain}; }
  /// The same with any options.
  Task<> train_own_model(std::int64_t steps, LocalTrainingOptions options);
  /// Steps of any model and optimizer on its next batches.
  Task<Weights> train(Weights model, Optimizer& optimizer, std::int64_t steps,
                      LocalTrainingOptions options);
  /// A gradient on its next batch, by default of the loss that it trains on.
  Task<Weights> compute_gradient(Weights model) {
    return compute_gradient(std::move(model), {train_->l2});
  }
  Task<Weights> compute_gradient(Weights model, Loss loss);
  Task<Weights> gradient_of(const BoundFunction& objective, Weights model) {
    Loss loss = completed({train_->l2}, objective, model);
    return compute_gradient(std::move(model), std::move(loss));
  }
  /// The same for each of several models of one size, all on one batch.
  Task<std::vector<Weights>> compute_gradients(std::vector<Weights> models, Loss loss);
  /// Its next minibatch, on which it can then make any number of passes. This takes no time.
  Batch next_batch();
  /// The gradient of a model on a batch. A function that reads no examples takes an empty one.
  Task<Gradients> differentiate(Weights model, Batch batch, GradientOptions options = {});
  /// What a function gives on a batch, without a gradient. In training, dropout draws as it will
  /// for the gradient on that batch.
  Task<std::vector<Tensor>> compute(Weights model, Batch batch, BoundFunction function,
                                    bool is_training = false);
  /// A model's outputs in evaluation mode, or its hidden values at some place, with a row for each
  /// of the examples.
  Task<Tensor> outputs(Weights model, Examples examples, std::string place = "");
  /// Has Python run a loop over its next batches, and pays for what that turns out to compute.
  /// `state` is what the loop keeps from one call to the next.
  Task<Weights> train_eagerly(Weights model, std::int64_t steps, std::string call, Value& state);
  /// A model's mean loss on all its examples, of which it must have some. It takes an epoch's time,
  /// times the forward pass's share of a gradient's FLOPs.
  Task<LazyNumber> measure_loss(Weights model) { return measure(std::move(model), false); }
  /// The same for the root of the mean squared loss.
  Task<LazyNumber> measure_root_mean_square_loss(Weights model) {
    return measure(std::move(model), true);
  }
  /// For personal_model(): a model after plain SGD steps that take no time, and leave no trace.
  Weights adapted_at_no_cost(const Weights& model, double lr, std::int64_t steps) const;

  // These three take no time.

  /// One step on its own model, through its optimizer.
  void apply_gradient(const Weights& gradient, double gain = 1);
  /// Replaces its own model, and counts the gradients that arithmetic has added on the way there.
  void adopt(const Weights& model);
  /// Counts steps that a strategy applied by other means.
  void count_steps(std::int64_t steps);

  /// How long from now `steps` more would be done.
  Time time_for(std::int64_t steps) const { return time_for(steps, own_model_->size); }
  Time time_for(std::int64_t steps, int size, const BoundFunction& objective = {}) const;
  Time busy_until() const { return busy_until_; }
  std::int64_t steps_per_epoch() const { return steps_per_epoch(examples_); }
  std::int64_t steps_per_epoch(const Examples& examples) const {
    return train_->batches().per_epoch(examples.count);
  }
  /// From now on it orders its examples, and draws for dropout, as that device would.
  void shuffle_as(DeviceId device);
  /// The empty batch whose draws are those of a device's `step`th, if that shuffles as this one.
  Batch draws_of_step(std::int64_t step) const { return {{}, train_->batches(batches_key_, step)}; }
  /// Those of train.epochs or train.steps.
  std::int64_t steps_in_a_round() const { return train_->steps_in_a_round(steps_per_epoch()); }

 protected:
  ~Trainer() = default;
  /// After a crash, the successor goes on with the next batch.
  void pass_batches_to(Trainer& successor) const;
  void prefetch_examples() const { examples_.value.prefetch(); }

  Optimizer optimizer_;

 private:
  /// Applies steps that began at `start`. Another contact may have changed its model since.
  void finish_steps(const Weights& start, const Batches& batches, double gain,
                    const LocalTrainingOptions& how);
  Task<> train_on_others(std::int64_t steps, LocalTrainingOptions options);
  Loss loss_under(const LocalTrainingOptions& options, const Weights& model) const;
  Loss completed(Loss loss, const BoundFunction& objective, const Weights& model) const;
  Batches take_batches(std::int64_t steps, bool is_personal = false, std::int64_t repeats = 1);
  /// Examples that need no protection are spared any noise.
  GradientEstimator& estimator_for(const Examples& examples) const;
  /// A step's time is that of the plain gradient, so other work takes it in proportion to its
  /// FLOPs.
  Time time_of(const Layout& layout, std::int64_t steps, std::int64_t seen, double flops) const;
  double flops_of_steps(const Layout& layout, const Loss& loss, std::int64_t steps,
                        std::int64_t seen) const;
  Computing work(int size, const Batches& batches, const Loss& loss, const Examples& examples);
  Task<std::vector<Tensor>> run_forward(Weights model, Batch batch, BoundFunction function,
                                        ForwardOp op);
  /// An op needs a value for its examples even if there are none.
  Examples examples_in(const Batch& batch) const;
  Computing compute_for(Time needed, double flops);
  Task<LazyNumber> measure(Weights model, bool is_root_mean_square);

  const Participant* owner_;
  Weights* own_model_;
  Tally* own_tally_;
  GradientEstimator* estimator_;
  std::shared_ptr<const TrainSettings> train_;
  Examples examples_;
  Time busy_until_ = 0;
  RandomKey batches_key_;
  std::int64_t batches_taken_ = 0;
  std::int64_t personal_batches_taken_ = 0;
  std::int32_t other_stretches_ = 0;
  bool flips_labels_;
};

}  // namespace starling
