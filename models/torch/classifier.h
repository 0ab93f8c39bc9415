#pragma once

#include <mutex>
#include <span>
#include <thread>
#include "models/op_fields.h"
#include "models/scores.h"
#include "models/torch/forward.h"

namespace starling {

/// One batch for each of several models of one size. The batches are equally long.
struct Lesson {
  int size = 0;
  Loss loss;
  std::vector<std::span<const ExampleId>> batches;
  std::vector<std::int64_t> keys;  ///< For each model's dropout and augmentation.
  at::Tensor loss_scale;           ///< If defined, [models, 1], and the passes run in float16.
};

/// Gradients and predictions on one split of the data, for weights [models, count]. What
/// TunedNetwork can run on the CPU takes that path; all else goes through autograd.
class Classifier {
 public:
  Classifier(const Runtime& runtime, const Problem& problem, const Split& split);

  at::Tensor gradient(const Lesson& lesson, const at::Tensor& weights) const;
  /// Takes a plain SGD step without forming the gradient. False if that cannot be done here.
  bool try_descend(const Lesson& lesson, const at::Tensor& weights, double lr) const;
  std::vector<Predictions> predict(int size, const at::Tensor& weights,
                                   std::span<const ExampleId> examples) const;

  /// How many of a batch's examples go through the model at a time.
  static std::size_t chunk_length(const Layout& layout, const Loss& loss);

 private:
  struct Batch {
    at::Tensor features;  ///< [examples, models, channels, height, width]
    at::Tensor labels;    ///< [examples, models]
  };

  bool is_tuned(const Layout& layout) const;
  bool is_tuned(const Lesson& lesson) const;
  /// Calls `body(network, numbers)` with a TunedNetwork that no other thread is using.
  template <class Body>
  auto with_tuned(int size, const at::Tensor& weights, const Body& body) const;
  Batch gather(const std::vector<std::span<const ExampleId>>& batches, std::size_t first,
               std::size_t count, const TrainingPass* training) const;
  at::Tensor augment(const at::Tensor& images, const TrainingPass& training) const;
  at::Tensor chunk_gradient(const Lesson& lesson, const at::Tensor& weights, const Batch& batch,
                            TrainingPass& pass) const;

  const Runtime* runtime_;
  const Problem* problem_;
  const Split* split_;
  at::Tensor features_, labels_, mean_, deviation_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::thread::id, int>, std::shared_ptr<void>> networks_;
};

}  // namespace starling
