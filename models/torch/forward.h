#pragma once

#include "models/ops.h"
#include "models/torch/runtime.h"

namespace starling {

/// What a training pass needs besides weights and inputs.
struct TrainingPass {
  Loss loss;        ///< Only what it says of activations counts here.
  at::Tensor keys;  ///< One for each model, for dropout.
  /// The examples are a run of pieces of this length, and each piece has a stream of its own.
  std::int64_t piece_length = 0;
  std::int64_t first_piece = 0;
  at::Tensor mask;  ///< Undefined unless there is padding; see padding.h.
  /// Filled in: each running statistic minus the batch's, in the layout's order.
  std::vector<at::Tensor> statistics_gaps;
};

/// The logits [examples, models, classes] of several models of one layout at once, from weights
/// [models, count] and inputs [examples, models, channels, height, width]. It is a function of its
/// arguments, so it has no state to leak and does not touch LibTorch's global generator.
at::Tensor forward(const Runtime& runtime, const Layout& layout, const at::Tensor& weights,
                   const at::Tensor& input, TrainingPass* training);

}  // namespace starling
