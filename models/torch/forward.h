#pragma once

#include "models/op_fields.h"
#include "models/torch/runtime.h"

namespace starling {

/// What a training pass needs besides weights and inputs.
struct TrainingPass {
  Loss loss;
  at::Tensor keys;          ///< One for each model, for dropout.
  std::int64_t stream = 0;  ///< Differs for every pass with these keys.
  /// Filled in: each running statistic minus the batch's, in the layout's order.
  std::vector<at::Tensor> statistics_gaps;
};

/// The logits [examples, models, classes] of several models of one layout at once, from weights
/// [models, count] and inputs [examples, models, channels, height, width]. It is a function of its
/// arguments, so it has no state to leak and does not touch LibTorch's global generator.
at::Tensor forward(const Runtime& runtime, const Layout& layout, const at::Tensor& weights,
                   const at::Tensor& input, TrainingPass* training);

}  // namespace starling
