#pragma once

#include "models/graph/model_graph.h"
#include "models/layout.h"

namespace starling {

/// The graph that PyTorch would export for the layers of a built-in model.
ModelGraph graph_of_layers(const Layout& layout);

}  // namespace starling
