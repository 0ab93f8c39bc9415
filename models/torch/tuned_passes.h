#pragma once

#include <mutex>
#include <thread>
#include "models/minibatches.h"
#include "models/scores.h"
#include "models/torch/runtime.h"

namespace starling {

/// Gradients and predictions on one split of the data, for models that run on the tuned kernels
/// from their input to their loss. These need neither tensors nor autograd.
class TunedPasses {
 public:
  TunedPasses(const Runtime& runtime, const Problem& problem, const Split& split);

  /// What keeps these steps from running here, if anything does.
  std::optional<Work::Obstacle> obstacle(int size, const Loss& loss, bool scales_loss) const;
  /// Nothing may be in the way of these steps.
  at::Tensor gradient(const MinibatchPerModel& minibatches, const at::Tensor& weights) const;
  /// Takes a plain SGD step without forming the gradient. False if that cannot be done here.
  bool try_descend(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                   double lr) const;
  /// One model's weights, flat, and the examples of its next step.
  struct Step {
    const at::Tensor* weights = nullptr;
    std::span<const ExampleId> examples;
  };
  /// The same for a run of many small steps, where each costs little more than finding its data.
  /// `out` may be the step's weights. `next` is what this thread will step after it, if known.
  bool try_descend(const GradientOp& op, const Step& step, double lr, const at::Tensor& out,
                   const Step& next) const;
  /// Nothing if the model cannot run here.
  std::optional<Predictions> try_predict(int size, const at::Tensor& weights,
                                         std::span<const ExampleId> examples,
                                         bool flip_labels) const;

 private:
  /// Calls `body(network, numbers)` with a TunedNetwork that no other thread is using.
  template <class Body>
  auto with_tuned(int size, const at::Tensor& weights, const Body& body) const;

  const Runtime* runtime_;
  const Problem* problem_;
  const Split* split_;
  std::uint64_t serial_;  ///< No other instance has had it.
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::thread::id, int>, std::shared_ptr<void>> networks_;
};

}  // namespace starling
