#pragma once

#include "models/spec/model_graph.h"

namespace starling {

/// Brings an exported program into the form that the interpreter runs. Ops that work in place
/// become pure ones wherever that changes nothing, nodes that lead nowhere are dropped, and each
/// random op gets a stream. A node that cannot run is a std::invalid_argument that names it.
void make_runnable(Program& program);

/// Whether it draws numbers whatever its flags say.
bool always_draws(const GraphNode& node);

}  // namespace starling
