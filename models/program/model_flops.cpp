#include "models/program/model_flops.h"

namespace starling {

void count_flops(Layout& layout) {
  std::set<std::string> trained;
  for (const Block& block : layout.blocks) {
    if (block.offset < layout.trainable) trained.insert(block.name);
  }
  const std::vector<bool> needs_gradient = values_with_gradients(
      layout.graph->training, [&](const std::string& name) { return trained.contains(name); });
  layout.forward_flops = layout.gradient_flops = 0;
  for (const GraphNode& node : layout.graph->training.nodes) {
    layout.forward_flops += node.flops;
    layout.gradient_flops += gradient_flops(node, needs_gradient);
  }
}

}  // namespace starling
