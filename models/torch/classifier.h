#pragma once

#include <mutex>
#include <thread>
#include "models/scores.h"
#include "models/torch/device_examples.h"
#include "models/torch/forward.h"

namespace starling {

/// Gradients and predictions on one split of the data, for weights [models, count]. What
/// TunedNetwork can run on the CPU takes that path; all else goes through autograd.
class Classifier {
 public:
  Classifier(const Runtime& runtime, const Problem& problem, const Split& split);

  /// If `loss_scale` is defined, it is [models, 1], and the passes run in float16.
  at::Tensor gradient(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                      const at::Tensor& loss_scale = {}) const;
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
  /// A model may have no examples.
  std::vector<Predictions> predict(int size, const at::Tensor& weights,
                                   const ExamplesPerModel& examples,
                                   bool flip_labels = false) const;

  /// What keeps these steps from the tuned kernels, if anything does.
  std::optional<Work::Obstacle> obstacle(int size, const Loss& loss, bool scales_loss) const;
  std::optional<Work::Obstacle> obstacle(const MinibatchPerModel& minibatches,
                                         bool scales_loss) const {
    return obstacle(minibatches.size, minibatches.losses.front(), scales_loss);
  }

 private:
  /// Calls `body(network, numbers)` with a TunedNetwork that no other thread is using.
  template <class Body>
  auto with_tuned(int size, const at::Tensor& weights, const Body& body) const;
  at::Tensor chunk_gradient(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                            const at::Tensor& loss_scale, const DeviceExamples::Chunk& chunk,
                            TrainingPass& pass) const;

  const Runtime* runtime_;
  const Problem* problem_;
  const Split* split_;
  DeviceExamples examples_;
  std::uint64_t serial_;  ///< No other classifier has had it.
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::thread::id, int>, std::shared_ptr<void>> networks_;
};

}  // namespace starling
