#pragma once

#include "models/backend/torch/interpreter/graph_runner.h"
#include "models/spec/model_graph.h"

namespace starling {

/// Brings an exported program into the form that the interpreter runs. Ops that work in place
/// become pure ones wherever that changes nothing, nodes that lead nowhere are dropped, and each
/// random op gets a stream. A node that cannot run is a std::invalid_argument that names it.
void make_runnable(Program& program);

/// Whether it draws numbers whatever its flags say.
bool always_draws(const GraphNode& node);

/// Finds where a model's evaluation first brings examples together, and cuts it there. It tries the
/// model with these weights on `inputs` as one batch, and as two chunks of unlike lengths. So the
/// inputs must be at least five examples, as unlike as can be.
EvaluationStages stages_of(const Layout& layout, const at::Tensor& weights,
                           const std::vector<at::Tensor>& inputs);

}  // namespace starling
