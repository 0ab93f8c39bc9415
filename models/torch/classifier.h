#pragma once

#include "models/scores.h"
#include "models/torch/device_examples.h"
#include "models/torch/forward.h"
#include "models/torch/tuned_passes.h"

namespace starling {

/// Gradients and predictions on one split of the data, for weights [models, count]. What
/// TunedNetwork can run on the CPU takes that path; all else goes through autograd.
class Classifier {
 public:
  Classifier(const Runtime& runtime, const Problem& problem, const Split& split);

  /// If `loss_scale` is defined, it is [models, 1], and the passes run in float16.
  at::Tensor gradient(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                      const at::Tensor& loss_scale = {}) const;
  /// A model may have no examples.
  std::vector<Predictions> predict(int size, const at::Tensor& weights,
                                   const ExamplesPerModel& examples,
                                   bool flip_labels = false) const;

  const TunedPasses& tuned() const { return tuned_; }

 private:
  at::Tensor chunk_gradient(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                            const at::Tensor& loss_scale, const DeviceExamples::Chunk& chunk,
                            TrainingPass& pass) const;

  const Runtime* runtime_;
  const Problem* problem_;
  DeviceExamples examples_;
  TunedPasses tuned_;
};

}  // namespace starling
