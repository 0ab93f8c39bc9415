#pragma once

#include "models/backend/cpu/compiler/graph.h"

namespace starling::compiler {

/// Drops dead work, and folds additions into the products and multiplications before them. A sum of
/// products, such as a recurrence's gradient over its time steps, becomes one deep product.
void simplify(Graph& graph);

/// The node that makes all of what this sink reads, for it alone. It is null if there is none.
const Node* sole_source_of(const Graph& graph, const Node& sink, const std::vector<int>& readers);

/// Lets products, the gradients of filters and scattered rows go straight to the sink, which may be
/// the weights themselves.
void fuse_sinks(Graph& graph);

/// Whether the node reads any of that stretch of the weights.
bool reads_weights(const Graph& graph, const Node& node, const SinkPlace& place);

}  // namespace starling::compiler
