#pragma once

#include <ATen/core/Tensor.h>

// Models with unequally many examples share a pass by padding the shorter ones. A mask [examples,
// models] is 1 for an example that is real and 0 for padding. Most layers treat each example alone,
// and never see the mask; a layer that sums over examples must leave the padding out.

namespace starling {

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
