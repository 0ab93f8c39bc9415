#pragma once

#include <mutex>
#include <thread>
#include "models/backend/common/minibatches.h"
#include "models/backend/torch/training/stepper.h"
#include "models/scoring/scores.h"

namespace starling {

struct Minibatch;

/// Gradients, steps and predictions on one split of the data, for models that run on the tuned
/// kernels from their input to their loss. These need neither tensors nor autograd. Weights are one
/// model's, in Runtime::training_type().
class TunedPasses {
 public:
  TunedPasses(const Runtime& runtime, const Problem& problem, const Split& split);

  /// What keeps every node of these steps from the tuned kernels, if anything does.
  std::optional<Work::Obstacle> obstacle(const Loss& loss, bool scales_loss) const;
  /// Whether they can run here, as gradient() and predict() need.
  bool runs_whole(int size, const Loss& loss, bool scales_loss) const;

  at::Tensor gradient(const MinibatchPerModel& minibatches, const at::Tensor& weights) const;
  Predictions predict(int size, const at::Tensor& weights, std::span<const ExampleId> examples,
                      bool flip_labels) const;

  /// Takes the stepper's next step without forming the gradient. False if that cannot be done here.
  bool try_step(const MinibatchPerModel& minibatches, Stepper& stepper) const;
  /// One model's weights, flat, and the examples of its next step.
  struct Step {
    const at::Tensor* weights = nullptr;
    std::span<const ExampleId> examples;
  };
  /// The same for one of many small steps of plain SGD, where each costs little more than finding
  /// its data. `out` may be the step's weights. `next` is what this thread will step after it, if
  /// known.
  bool try_descend(const GradientOp& op, const Step& step, double lr, const at::Tensor& out,
                   const Step& next) const;

 private:
  /// Calls `body(network, numbers)` with a TunedNetwork that no other thread is using.
  template <class Body>
  auto with_tuned(int size, const at::Tensor& weights, const Body& body) const;
  Minibatch minibatch(int size, const Loss& loss, std::span<const ExampleId> examples,
                      std::int64_t key) const;

  const Runtime* runtime_;
  const Problem* problem_;
  const Split* split_;
  std::uint64_t serial_;  ///< No other instance has had it.
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::thread::id, int>, std::shared_ptr<void>> networks_;
};

}  // namespace starling
