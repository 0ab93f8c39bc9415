#pragma once

#include <ATen/core/Tensor.h>

#include "models/backend/torch/runtime/device_examples.h"

// Models with unequally many examples share a pass by padding the shorter ones. A mask [examples,
// models] is 1 for an example that is real and 0 for padding. Most layers treat each example alone,
// and never see the mask; a layer that sums over examples must leave the padding out.

namespace starling {

/// A task's loss, and what its metrics need, from the outputs of several models.
class TaskLosses {
 public:
  /// Each output has the models along its first axis. Sums are done in `type`.
  TaskLosses(const Dataset& data, const DeviceExamples::Chunk& chunk,
             const std::vector<at::Tensor>& outputs, at::ScalarType type,
             at::Tensor counted_places = {});

  /// As [models, examples]. In next-token it is a mean over all the places, where a target that is
  /// left out adds 0.
  at::Tensor losses() const;
  /// As [models, examples, numbers]: the loss, in classification the predicted label, in next-token
  /// the example's weight, and then what Predictions::outputs holds.
  at::Tensor records() const;
  /// In next-token, how many of an example's last targets are predicted, or would be if it had not
  /// been trimmed.
  std::int64_t places() const { return places_; }

 private:
  /// For next-token, whose model may predict only the token after the window.
  at::Tensor true_tokens() const;
  /// Of a number for each row of logits, the sum for each example over places().
  at::Tensor mean_over_places(const at::Tensor& numbers) const;

  TaskKind task_;
  at::Tensor labels_, targets_;
  at::Tensor counted_places_;  ///< As in PassOptions.
  std::int64_t places_ = 0;
  std::vector<at::Tensor> outputs_;  ///< Each is [models, examples, ...].
};

/// What the sum of TaskLosses::losses() over these examples is divided by.
double divisor_of_losses(const Dataset& data, const Split& split,
                         std::span<const ExampleId> examples, std::int64_t places);
bool have_no_target(const Dataset& data, const Split& split, std::span<const ExampleId> examples);
/// See PassOptions::counted_places. There are none where all places may as well be computed.
std::vector<std::int64_t> counted_places(const Dataset& data, const Split& split,
                                         std::span<const ExampleId> examples, std::int64_t length);

/// One model's loss on a whole minibatch, as PyTorch's own losses reduce it. `class_weights` may be
/// undefined.
at::Tensor mean_task_loss(TaskKind task, const at::Tensor& output, const at::Tensor& target,
                          const at::Tensor& class_weights, double label_smoothing);

struct NormalizedBatch {
  at::Tensor values;
  /// The batch's, with the unbiased variance. A model that was not normalized by them keeps its
  /// own.
  at::Tensor mean, variance;
};

/// Batch normalization in training, of `x` [examples, models × channels, height, width]. The other
/// tensors are [models × channels]. One value has no variance, so a model that has only one is
/// normalized by its running statistics.
NormalizedBatch masked_batch_norm(const at::Tensor& x, const at::Tensor& mask,
                                  const at::Tensor& gain, const at::Tensor& bias,
                                  const at::Tensor& running_mean,
                                  const at::Tensor& running_variance, double epsilon);

}  // namespace starling
