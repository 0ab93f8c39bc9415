#pragma once

#include "models/spec/layout.h"
#include "models/spec/model_graph.h"

namespace starling {

/// The graph that PyTorch would export for the layers of a built-in model.
ModelGraph graph_of_layers(const Layout& layout);

}  // namespace starling
