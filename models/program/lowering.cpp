#include "models/program/lowering.h"

#include <algorithm>
#include <ranges>

namespace starling {
namespace {

/// Above this many weights in a convolution, each thread's rearranged copy costs much and gains
/// little.
constexpr std::int64_t kLargestConvolution = 600'000;

/// Each thread may keep a rearranged copy of a weight, and a large frozen one is to be held only
/// once.
constexpr std::int64_t kLargestFrozenTensor = 250'000;

using Pair = std::pair<std::int64_t, std::int64_t>;

/// What a chain is for.
enum class Kernels : std::uint8_t { kTuned, kClipping };

/// Reads a node as a layer of a chain.
class LayerReader {
 public:
  LayerReader(const Program& program, const Layout& layout, Kernels kernels)
      : program_(&program), kernels_(kernels) {
    for (const Block& block : layout.blocks) blocks_[block.name] = &block;
    readers_.resize(program.example_shapes.size());
    for (const GraphNode& node : program.nodes) {
      for (const int value : node.values_read()) ++readers_[value];
    }
    for (const int value : program.outputs) ++readers_[value];
  }

  int readers_of(int value) const { return readers_[value]; }

  static const Operand& input_of(const GraphNode& node) {
    return node.argument(node.arguments.contains("input") ? "input" : "self");
  }

  /// Its kind is kFlatten if the node leaves the numbers as they are.
  std::optional<ChainLayer> read(const GraphNode& node) const {
    if (!input_of(node).is_value() || node.results.size() != 1 || !node.results[0].is_value() ||
        node.rounds_to)
      return std::nullopt;
    const std::optional<Sizes>& input = program_->example_shapes[input_of(node).id()];
    const std::optional<Sizes>& output = program_->example_shapes[node.results[0].id()];
    if (!input || !output) return std::nullopt;
    ChainLayer layer{.input = shape_of(*input), .output = shape_of(*output)};
    return layer.input.numbers() > 0 && describe(node, input->size(), layer) ? std::optional(layer)
                                                                             : std::nullopt;
  }

 private:
  static Shape shape_of(const Sizes& sizes) {
    Shape shape;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      (axis == 0   ? shape.channels
       : axis == 1 ? shape.height
                   : shape.width) *= static_cast<int>(sizes[axis]);
    }
    return shape;
  }

  /// An argument that has a size for the height and one for the width, or one for both.
  static Pair pair_of(const GraphNode& node, const char* name, Pair fallback) {
    const Operand& given = node.argument(name);
    if (given.kind == Operand::Kind::kNone) return fallback;
    const auto is_literal = [](const Operand& item) {
      return item.kind == Operand::Kind::kInteger;
    };
    if (is_literal(given)) return {given.integer, given.integer};
    if (given.kind != Operand::Kind::kList || !std::ranges::all_of(given.items, is_literal))
      return {-1, -1};
    return given.items.empty() ? fallback
                               : Pair{given.items[0].integer, given.items.back().integer};
  }

  /// False if the argument is computed, and not one of the model's own tensors.
  bool find_tensor(const GraphNode& node, const char* name, ChainTensor& tensor) const {
    const Operand& given = node.argument(name);
    if (!given.is_value()) return true;
    const auto named = program_->tensors.find(given.id());
    if (named == program_->tensors.end()) return false;
    const auto placed = blocks_.find(named->second);
    tensor = {given.id(), placed == blocks_.end() ? -1 : placed->second->offset};
    return true;
  }

  bool describe(const GraphNode& node, std::size_t axes, ChainLayer& layer) const {
    using enum Layer::Kind;
    static const std::set<std::string> same_numbers{"aten::flatten",    "aten::reshape",
                                                    "aten::unflatten",  "aten::unsqueeze",
                                                    "aten::contiguous", "aten::squeeze"};
    const std::string& op = node.op;
    if (!find_tensor(node, "weight", layer.weight) || !find_tensor(node, "bias", layer.bias))
      return false;
    if (same_numbers.contains(op)) {
      layer.kind = kFlatten;
    } else if (op == "aten::relu" || op == "aten::tanh") {
      layer.kind = op == "aten::relu" ? kRelu : kTanh;
    } else if (op == "aten::dropout") {
      layer.rate = node.argument("train").integer != 0 ? node.argument("p").as_number() : 0;
      layer.kind = layer.rate > 0 ? kDropout : kFlatten;
      layer.stream = node.stream;
      return layer.rate < 1 && !node.argument("p").is_value();
    } else if (op == "aten::linear") {
      layer.kind = kDense;
      return axes == 1 && (layer.weight.is_trained() || layer.flops() / 2 <= kLargestFrozenTensor);
    } else if (op == "aten::batch_norm") {
      return kernels_ == Kernels::kTuned && batch_norm(node, layer);
    } else if (axes == 3) {
      return op == "aten::conv2d" ? convolution(node, layer) : pooling(node, layer);
    } else {
      return false;
    }
    return true;
  }

  bool batch_norm(const GraphNode& node, ChainLayer& layer) const {
    layer.kind = Layer::Kind::kBatchNorm;
    layer.epsilon = node.argument("eps").as_number();
    const bool learns = node.argument("training").integer != 0;
    if (learns) layer.statistics_gain = node.argument("momentum").number / kStatisticsRate;
    return find_tensor(node, "running_mean", layer.mean) && layer.mean.exists() &&
           find_tensor(node, "running_var", layer.variance) && readers_[layer.mean.value] == 1 &&
           (!learns || (layer.statistics_gain > 0 && layer.mean.is_trained()));
  }

  Pair padding_of(const GraphNode& node, const ChainLayer& layer) const {
    const std::string& word = node.argument("padding").text;
    if (word != "same" || !layer.weight.is_trained())
      return word == "valid" ? Pair{0, 0} : pair_of(node, "padding", {0, 0});
    const Sizes& filters = blocks_.at(program_->tensors.at(layer.weight.value))->shape;
    return filters[2] * filters[3] % 2 == 1 ? Pair{filters[2] / 2, filters[3] / 2} : Pair{-1, -1};
  }

  /// False unless it is the same down and across.
  static bool read_stride(const GraphNode& node, Pair fallback, Window& window) {
    const auto [down, across] = pair_of(node, "stride", fallback);
    window.stride = static_cast<int>(down);
    return down > 0 && down == across;
  }

  bool convolution(const GraphNode& node, ChainLayer& layer) const {
    layer.kind = Layer::Kind::kConvolution;
    const auto [padding, side_padding] = padding_of(node, layer);
    if (kernels_ == Kernels::kClipping) {
      if (!layer.weight.is_trained()) return false;
      const Sizes& filters = blocks_.at(program_->tensors.at(layer.weight.value))->shape;
      layer.window = {static_cast<int>(filters[2]), static_cast<int>(filters[3]), 1,
                      static_cast<int>(padding)};
      return padding >= 0 && padding == side_padding && read_stride(node, {1, 1}, layer.window) &&
             pair_of(node, "dilation", {1, 1}) == Pair{1, 1} && filters[1] == layer.input.channels;
    }
    const int margins = 2 * static_cast<int>(padding);
    layer.window = {layer.input.height + margins - layer.output.height + 1,
                    layer.input.width + margins - layer.output.width + 1, 1, margins / 2};
    return padding >= 0 && padding == side_padding &&
           pair_of(node, "stride", {1, 1}) == Pair{1, 1} &&
           pair_of(node, "dilation", {1, 1}) == Pair{1, 1} &&
           pair_of(node, "groups", {1, 1}) == Pair{1, 1} &&
           layer.flops() / 2 / layer.output.positions() <=
               (layer.weight.is_trained() ? kLargestConvolution : kLargestFrozenTensor);
  }

  bool pooling(const GraphNode& node, ChainLayer& layer) const {
    const std::string& op = node.op;
    layer.kind = op == "aten::max_pool2d" ? Layer::Kind::kMaxPool : Layer::Kind::kAveragePool;
    if (op == "aten::adaptive_avg_pool2d" || op == "aten::mean") {
      layer.window = {layer.input.height, layer.input.width};
      const Pair axes = pair_of(node, "dim", {2, 3});
      return layer.output == Shape{layer.input.channels} &&
             (axes == Pair{2, 3} || axes == Pair{-2, -1} || axes == Pair{-1, -2});
    }
    const Pair kernel = pair_of(node, "kernel_size", {-1, -1});
    layer.window = {static_cast<int>(kernel.first), static_cast<int>(kernel.second)};
    return (op == "aten::max_pool2d" || op == "aten::avg_pool2d") && kernel.first > 0 &&
           (kernels_ == Kernels::kClipping ? read_stride(node, kernel, layer.window)
                                           : pair_of(node, "stride", kernel) == kernel) &&
           pair_of(node, "padding", {0, 0}) == Pair{0, 0} &&
           pair_of(node, "dilation", {1, 1}) == Pair{1, 1} &&
           node.argument("ceil_mode").integer == 0 &&
           node.argument("divisor_override").kind == Operand::Kind::kNone;
  }

  const Program* program_;
  Kernels kernels_;
  std::map<std::string, const Block*> blocks_;
  std::vector<int> readers_;
};

bool may_follow(const Chain& chain, const ChainLayer& next) {
  const auto ends_images = [](const ChainLayer& layer) {
    return layer.kind == Layer::Kind::kDense || layer.kind == Layer::Kind::kTanh;
  };
  if (!next.needs_image() || chain.layers.empty()) return true;
  // Images are not kept in PyTorch's order, so they cannot be reshaped on the way.
  const auto is_reshaped = [](const ChainLayer& one, const ChainLayer& after) {
    return one.output != after.input;
  };
  return std::ranges::none_of(chain.layers, ends_images) &&
         std::ranges::adjacent_find(chain.layers, is_reshaped) == chain.layers.end() &&
         !is_reshaped(chain.layers.back(), next);
}

std::vector<LoweredNodes> lower_for(Kernels kernels, const Program& program, const Layout& layout) {
  if (!program.writes_in_place.empty()) return {};
  const LayerReader reader(program, layout, kernels);
  std::vector<LoweredNodes> found;
  std::map<int, std::size_t> chain_ending_in;
  for (std::size_t place = 0; place < program.nodes.size(); ++place) {
    const GraphNode& node = program.nodes[place];
    const std::optional<ChainLayer> layer = reader.read(node);
    if (!layer) continue;
    const int input = LayerReader::input_of(node).id();
    const auto before = chain_ending_in.find(input);
    const bool continues =
        before != chain_ending_in.end() && reader.readers_of(input) == 1 &&
        (kernels == Kernels::kClipping || may_follow(found[before->second].chain, *layer)) &&
        program.nodes[found[before->second].nodes[0]].records_gradient == node.records_gradient;
    const std::size_t chain = continues ? before->second : found.size();
    if (!continues) found.push_back({.input = input});
    if (layer->kind != Layer::Kind::kFlatten) found[chain].chain.layers.push_back(*layer);
    found[chain].nodes.push_back(place);
    found[chain].output = node.results[0].id();
    chain_ending_in[found[chain].output] = chain;
  }
  std::erase_if(found, [](const LoweredNodes& nodes) {
    return std::ranges::none_of(nodes.chain.layers, &ChainLayer::flops);
  });
  return found;
}

/// The chain that is all of a program, which may still have arithmetic on sizes.
std::optional<Chain> whole_chain(const Program& program, const Layout& layout,
                                 Kernels kernels = Kernels::kTuned) {
  std::vector<LoweredNodes> found = lower_for(kernels, program, layout);
  if (found.size() != 1 || program.inputs != std::vector{found[0].input} ||
      program.outputs != std::vector{found[0].output})
    return std::nullopt;
  return std::move(found[0].chain);
}

/// The tuned step overwrites each part of the model's vector exactly once.
bool reads_each_block_once(const Chain& chain, const Layout& layout) {
  std::vector<std::int64_t> offsets;
  for (const ChainLayer& layer : chain.layers) {
    for (const ChainTensor& tensor : {layer.weight, layer.bias, layer.mean, layer.variance}) {
      if (tensor.exists()) offsets.push_back(tensor.offset);
    }
  }
  std::ranges::sort(offsets);
  return std::ranges::equal(offsets, layout.blocks, {}, {}, &Block::offset);
}

bool differ_only_by_mode(Chain training, const Chain& evaluation) {
  std::erase_if(training.layers,
                [](const ChainLayer& layer) { return layer.kind == Layer::Kind::kDropout; });
  return std::ranges::equal(
      training.layers, evaluation.layers, [](const ChainLayer& one, const ChainLayer& other) {
        return one.kind == other.kind && one.output == other.output &&
               one.weight.offset == other.weight.offset && one.bias.offset == other.bias.offset &&
               one.mean.offset == other.mean.offset && one.epsilon == other.epsilon &&
               one.window.height == other.window.height && one.window.width == other.window.width &&
               one.window.padding == other.window.padding && other.statistics_gain == 0;
      });
}

}  // namespace

std::vector<LoweredNodes> lower(const Program& program, const Layout& layout) {
  return lower_for(Kernels::kTuned, program, layout);
}

std::optional<Chain> chain_for_clipping(const Layout& layout) {
  const Program& program = layout.graph->training;
  std::optional<Chain> chain = whole_chain(program, layout, Kernels::kClipping);
  const bool is_whole = chain && reads_each_block_once(*chain, layout) &&
                        std::ranges::all_of(program.nodes, &GraphNode::records_gradient);
  return is_whole ? std::move(chain) : std::nullopt;
}

void attach_graph(Layout& layout, ModelGraph graph) {
  std::optional<Chain> training = whole_chain(graph.training, layout);
  const std::optional<Chain> evaluation = whole_chain(graph.evaluation, layout);
  const bool is_whole = training && evaluation && reads_each_block_once(*training, layout) &&
                        differ_only_by_mode(*training, *evaluation) &&
                        std::ranges::all_of(graph.training.nodes, &GraphNode::records_gradient);
  layout.chain = is_whole ? std::make_shared<const Chain>(std::move(*training)) : nullptr;
  layout.graph = std::make_shared<const ModelGraph>(std::move(graph));
}

std::vector<bool> values_with_gradients(const Program& program, const Layout& layout) {
  std::set<std::string> trained;
  for (const Block& block : layout.blocks) {
    if (block.offset < layout.trainable) trained.insert(block.name);
  }
  return values_with_gradients(program,
                               [&](const std::string& name) { return trained.contains(name); });
}

void count_flops(Layout& layout) {
  const std::vector<bool> needs_gradient = values_with_gradients(layout.graph->training, layout);
  layout.forward_flops = layout.gradient_flops = 0;
  for (const GraphNode& node : layout.graph->training.nodes) {
    layout.forward_flops += node.flops;
    layout.gradient_flops += gradient_flops(node, needs_gradient);
  }
}

}  // namespace starling
