#include "models/backend/cpu/compiler/simplification.h"

#include <algorithm>

namespace starling::compiler {
namespace {

class Folding {
 public:
  explicit Folding(Graph& graph) : graph_(&graph), readers_(graph.count_readers()) {}

  void fold_into(Node& addition) const {
    const Extents order = addition.outputs[0].order();
    const std::array terms{addition.inputs[0].permuted(order), addition.inputs[1].permuted(order)};
    Node* const first = sole_writer(terms[0]);
    Node* const second = sole_writer(terms[1]);
    if (is_open_product(first) && is_open_product(second) && can_join(*first, *second)) {
      first->inputs.insert(first->inputs.end(), second->inputs.begin(), second->inputs.end());
      take_over(addition, *first);
      return;
    }
    for (const int side : {1, 0}) {
      Node* const writer = side == 0 ? first : second;
      const View& other = terms.at(1 - side);
      if (!is_open_product(writer) || other.is_literal()) continue;
      const std::optional<View> addend = other.reshaped(writer->outputs[0].sizes);
      if (!addend || !addend->is_dense_along(-1)) continue;
      writer->inputs.push_back(*addend);
      take_over(addition, *writer);
      return;
    }
    for (const int side : {0, 1}) {
      const Node* const writer = side == 0 ? first : second;
      if (writer == nullptr || !writer->is_map(MapOp::kMultiply) ||
          writer->outputs[0] != addition.inputs[side])
        continue;
      addition.op = MapOp::kMultiplyAdd;
      addition.inputs = {writer->inputs[0], writer->inputs[1], addition.inputs[1 - side]};
      return;
    }
  }

 private:
  /// Null unless the view is all that a node writes, and nothing else reads that.
  Node* sole_writer(const View& view) const {
    const Node* writer = graph_->writer_of(view);
    if (writer == nullptr || !graph_->is_whole(view) || readers_[view.buffer] != 1) return nullptr;
    return &graph_->nodes[writer - graph_->nodes.data()];
  }

  static bool is_open_product(const Node* node) {
    return node != nullptr && node->kind == Node::Kind::kProduct && !node->has_addend();
  }

  /// One table of steps serves terms that differ only in where they start, and in their depth.
  bool can_join(const Node& one, const Node& other) const {
    const auto are_alike = [&](std::size_t factor, Index depth_axis) {
      const View& a = one.inputs[factor];
      const View& b = other.inputs[factor];
      return lie_alike(a, b, depth_axis) &&
             graph_->buffers[a.buffer].region == graph_->buffers[b.buffer].region;
    };
    return one.outputs[0].sizes == other.outputs[0].sizes && one.inputs[1].is_dense_along(-1) &&
           are_alike(0, -1) && are_alike(1, -2);
  }

  /// The product writes what the addition did. Its old node is left for dead.
  static void take_over(Node& addition, Node& product) {
    View output = product.outputs[0];
    output.buffer = addition.outputs[0].buffer;
    addition = {.kind = Node::Kind::kProduct,
                .inputs = std::exchange(product.inputs, {}),
                .outputs = {output}};
  }

  Graph* graph_;
  std::vector<int> readers_;
};

}  // namespace

void simplify(Graph& graph) {
  graph.drop_dead_nodes();
  const Folding folding(graph);
  for (Node& node : graph.nodes) {
    if (node.is_map(MapOp::kAdd)) folding.fold_into(node);
  }
  graph.drop_dead_nodes();
}

const Node* sole_source_of(const Graph& graph, const Node& sink, const std::vector<int>& readers) {
  const View& gradient = sink.inputs.front();
  const Node* writer = graph.writer_of(gradient);
  if (writer == nullptr || !graph.is_whole(gradient) || readers[gradient.buffer] != 1)
    return nullptr;
  const bool is_plain_product =
      writer->kind == Node::Kind::kProduct && !writer->has_addend() &&
      writer->outputs[0].count() == writer->outputs[0].size(-1) * writer->outputs[0].size(-2);
  const auto* convolution = std::get_if<Node::OfConvolution>(&writer->detail);
  const bool is_of_filters =
      convolution != nullptr && convolution->role == ConvolutionRole::kFilterGradient;
  return is_plain_product || is_of_filters || writer->kind == Node::Kind::kScatter ? writer
                                                                                   : nullptr;
}

void fuse_sinks(Graph& graph) {
  const std::vector<int> readers = graph.count_readers();
  for (Node& node : graph.nodes) {
    if (node.kind != Node::Kind::kSink) continue;
    const Node* source = sole_source_of(graph, node, readers);
    if (source == nullptr || source->repeats > 1 || node.sink->is_statistic ||
        reads_weights(graph, *source, *node.sink))
      continue;
    node.kind = source->kind;
    node.inputs = source->inputs;
    node.detail = source->detail;
  }
  graph.drop_dead_nodes();
}

bool reads_weights(const Graph& graph, const Node& node, const SinkPlace& place) {
  return std::ranges::any_of(node.inputs, [&](const View& input) {
    if (input.is_literal() || graph.buffers[input.buffer].region != kWeights) return false;
    const auto [first, last] = input.reach();
    return first < place.offset + place.count && last >= place.offset;
  });
}

}  // namespace starling::compiler
