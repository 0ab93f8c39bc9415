#pragma once

#include "models/spec/layout.h"
#include "models/spec/model_graph.h"

namespace starling {

/// Sets the layout's FLOPs from those of its graph's nodes.
void count_flops(Layout& layout);

}  // namespace starling
