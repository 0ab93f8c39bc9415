#include "models/spec/parameter_set.h"

#include <fnmatch.h>
#include <ranges>
#include <set>
#include <stdexcept>

#include "models/spec/model_graph.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::string layer_of(const Block& block) { return block.name.substr(0, block.name.rfind('.') + 1); }

std::vector<const Block*> blocks_read_by(const GraphNode& node, const Layout& layout) {
  const std::map<int, std::string>& tensors = layout.graph->training.tensors;
  std::vector<const Block*> blocks;
  for (const int value : node.values_read()) {
    if (!tensors.contains(value)) continue;
    const auto block = std::ranges::find(layout.blocks, tensors.at(value), &Block::name);
    if (block != layout.blocks.end()) blocks.push_back(&*block);
  }
  return blocks;
}

ParameterSet all_of_layers(const std::set<std::string>& layers, const Layout& layout) {
  ParameterSet set;
  for (int block = 0; block < std::ssize(layout.blocks); ++block) {
    if (layers.contains(layer_of(layout.blocks[block]))) set.blocks.push_back(block);
  }
  return set;
}

}  // namespace

ParameterSet ParameterSet::named(const Layout& layout, const std::vector<std::string>& patterns) {
  std::set<int> found;
  for (const std::string& pattern : patterns) {
    std::vector<std::string> others;
    for (int block = 0; block < std::ssize(layout.blocks); ++block) {
      const std::string& name = layout.blocks[block].name;
      if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) {
        found.insert(block);
      } else {
        others.push_back(name);
      }
    }
    if (others.size() == layout.blocks.size()) {
      throw std::invalid_argument(
          text("no tensor of the model matches {}; it has {}", quote(pattern), joined(others)));
    }
  }
  return {{found.begin(), found.end()}};
}

ParameterSet ParameterSet::last_layer(const Layout& layout) {
  if (!layout.graph) return all_of_layers({layer_of(layout.blocks.back())}, layout);
  for (const GraphNode& node : std::views::reverse(layout.graph->training.nodes)) {
    std::set<std::string> layers;
    for (const Block* block : blocks_read_by(node, layout)) {
      if (block->offset < layout.trainable) layers.insert(layer_of(*block));
    }
    if (!layers.empty()) return all_of_layers(layers, layout);
  }
  return {};
}

ParameterSet ParameterSet::batch_norms(const Layout& layout) {
  std::set<std::string> layers;
  for (const Block& block : layout.blocks) {
    if (block.offset >= layout.trainable && block.name.ends_with("running_mean"))
      layers.insert(layer_of(block));
  }
  if (!layout.graph) return all_of_layers(layers, layout);
  for (const GraphNode& node : layout.graph->training.nodes) {
    if (node.op.find("batch_norm") == std::string::npos) continue;
    for (const Block* block : blocks_read_by(node, layout)) layers.insert(layer_of(*block));
  }
  return all_of_layers(layers, layout);
}

ParameterSet ParameterSet::complement(const Layout& layout) const {
  ParameterSet others;
  for (int block = 0; block < std::ssize(layout.blocks); ++block) {
    if (!contains(block)) others.blocks.push_back(block);
  }
  return others;
}

std::int64_t ParameterSet::trained_outside(const Layout& layout) const {
  std::int64_t count = layout.trainable;
  for (const int place : blocks) {
    const Block& block = layout.blocks.at(place);
    if (block.offset < layout.trainable) count -= block.count();
  }
  return count;
}

}  // namespace starling
