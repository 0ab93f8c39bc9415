#pragma once

#include <ATen/core/Tensor.h>
#include "models/data/dataset.h"
#include "models/spec/layout.h"

// What an imported module is tried on.

namespace starling {

inline constexpr std::int64_t kTrialExamples = 7;

/// As [examples, 1, numbers]. Integers reach their extremes, which an embedding must have rows for.
std::vector<at::Tensor> trial_inputs(const ModelGraph& graph, const Dataset& data);
std::vector<at::Tensor> first_examples(const std::vector<at::Tensor>& inputs, std::int64_t count);
/// The saved weights may hide what the graph does: a head of zeros gives zeros for any input.
at::Tensor trial_weights(const Layout& layout);

}  // namespace starling
