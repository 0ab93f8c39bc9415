#pragma once

#include "models/backend/torch/interpreter/graph_runner.h"

namespace starling {

/// Finds where a model's evaluation first brings examples together, and cuts it there. It tries the
/// model with these weights on `inputs` as one batch, and as two chunks of unlike lengths. So the
/// inputs must be at least five examples, as unlike as can be.
EvaluationStages stages_of(const Layout& layout, const at::Tensor& weights,
                           const std::vector<at::Tensor>& inputs);

}  // namespace starling
