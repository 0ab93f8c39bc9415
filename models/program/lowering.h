#pragma once

#include "models/program/chain.h"
#include "models/spec/layout.h"
#include "models/spec/model_graph.h"

namespace starling {

/// Nodes of a program that the tuned kernels compute as one.
struct LoweredNodes {
  Chain chain;
  std::vector<std::size_t> nodes;  ///< In rising order.
  int input = 0;
  int output = 0;
};

/// The longest chains that have a dense layer or a convolution. All other nodes are left to ATen.
std::vector<LoweredNodes> lower(const Program& program, const Layout& layout);

/// Gives the layout this graph and, if the whole graph is one chain, that too.
void attach_graph(Layout& layout, ModelGraph graph);

/// The whole training program as a chain for ClippingNetwork, if it is one. Such a chain has no
/// batch norm, but its layers may come in any order, and its windows may have any stride.
std::optional<Chain> chain_for_clipping(const Layout& layout);

/// For each value of the program, whether it depends on a tensor that the layout trains.
std::vector<bool> values_with_gradients(const Program& program, const Layout& layout);
/// Sets the layout's FLOPs from those of its graph's nodes.
void count_flops(Layout& layout);

/// The graph that PyTorch would export for the layers of a built-in model.
ModelGraph graph_of_layers(const Layout& layout);

}  // namespace starling
