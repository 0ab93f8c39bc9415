#pragma once

#include "models/backend/cpu/compiler/graph.h"

namespace starling::compiler {

/// Nodes that run as one. There are several only if they are all loops over equally many numbers.
struct Group {
  std::vector<const Node*> nodes;
  Extents sizes;  ///< Of the loop. Each view of its nodes can be reshaped to them.
};

/// Puts the nodes in the order in which they run, and fuses them. A stretch of the weights goes to
/// the sink only after it was last read. It rewrites the views of loops with merged axes, in the
/// order of their memory.
std::vector<Group> fuse(Graph& graph);

}  // namespace starling::compiler
