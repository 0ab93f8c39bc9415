#include "models/backend/cpu/compiler/clipping.h"

#include <algorithm>

#include "models/backend/cpu/compiler/operations.h"
#include "models/backend/cpu/compiler/simplification.h"

namespace starling::compiler {
namespace {

/// Gives each value that depends on the example a first axis, which runs over many of them.
class Batching {
 public:
  Batching(Graph& graph, Index examples, std::span<const int> of_each)
      : graph_(&graph), examples_(examples), strides_(graph.buffers.size()) {
    for (std::size_t buffer = 0; buffer < strides_.size(); ++buffer) {
      if (std::ranges::count(of_each, graph.buffers[buffer].region) > 0)
        strides_[buffer] = graph.buffers[buffer].count;
    }
    for (const Node& node : graph.nodes) {
      if (node.kind != Node::Kind::kDraw && !any_varies(node.inputs)) continue;
      for (const View& output : node.outputs)
        strides_[output.buffer] = graph.buffers[output.buffer].count;
    }
    for (Node& node : graph.nodes) {
      if (any_varies(node.inputs) || any_varies(node.outputs)) repeat(node);
    }
    for (std::size_t buffer = 0; buffer < strides_.size(); ++buffer) {
      if (strides_[buffer] > 0) graph.buffers[buffer].count *= examples;
    }
  }

  View for_all(const View& view) const {
    View all = view.unsqueezed(0);
    all.graph = graph_;
    all.sizes[0] = examples_;
    all.strides[0] = stride_of(view);
    return all;
  }

 private:
  Index stride_of(const View& view) const { return view.is_literal() ? 0 : strides_[view.buffer]; }
  bool any_varies(const std::vector<View>& views) const {
    return std::ranges::any_of(views, [&](const View& view) { return stride_of(view) > 0; });
  }

  /// Null unless all the examples' images can be taken as one run of them.
  Index* count_of_images(Node& node) const {
    const auto runs_on = [&](const View& view) { return stride_of(view) == view.count(); };
    if (auto* pooling = std::get_if<Node::OfPool>(&node.detail))
      return std::ranges::all_of(node.inputs, runs_on) ? &pooling->images : nullptr;
    auto* convolution = std::get_if<Node::OfConvolution>(&node.detail);
    if (convolution == nullptr || convolution->role == ConvolutionRole::kFilterGradient)
      return nullptr;
    const bool shares_filters = !any_varies({node.inputs.begin() + 1, node.inputs.end()});
    return shares_filters && runs_on(node.inputs[0]) ? &convolution->shape.images : nullptr;
  }

  void repeat(Node& node) const {
    Index* const images = count_of_images(node);
    const bool has_axes = node.is_loop() || node.kind == Node::Kind::kProduct;
    if (images != nullptr) *images *= examples_;
    if (images == nullptr && !has_axes) node.repeats = examples_;
    for (std::vector<View>* views : {&node.inputs, &node.outputs}) {
      for (View& view : *views) {
        if (has_axes) view = for_all(view);
        if (node.repeats > 1) view.repeat_stride = stride_of(view);
      }
    }
  }

  Graph* graph_;
  Index examples_;
  std::vector<Index> strides_;  ///< For each buffer, from one example to the next.
};

/// A stretch of the gradient: all of it, or the node that would make it.
struct GradientPart {
  SinkPlace place;
  View whole;
  std::optional<Node> factors;
};

/// Whether the products of its rows with each other cost less than writing and reading it.
bool has_cheap_norm(const Node& source) {
  constexpr Index kMultiplyAddsForAnAccess = 32;
  if (source.kind == Node::Kind::kConvolution || source.inputs.size() != 2) return false;
  const View& result = source.outputs[0];
  const bool is_product = source.kind == Node::Kind::kProduct;
  const Index depth = is_product ? source.inputs[0].size(-1) : source.inputs[1].count();
  const Index each_pair = result.size(-1) + (is_product ? result.size(-2) : 0);
  return depth == 1 || depth * depth * each_pair < kMultiplyAddsForAnAccess * result.count();
}

/// As [examples, 1, 1].
View sum_of_squares(const View& numbers) {
  const Extents all = plain_order(numbers.axes());
  return numbers.graph->reshape(sum(numbers * numbers, {all.begin() + 1, all.end()}),
                                {numbers.size(0), 1, 1});
}

/// The gradient is the sum of an outer product for each row of these two [examples, rows, ...]. An
/// embedding has an index in place of the first.
std::pair<View, View> rows_of(const Node& source, const Batching& batching) {
  Graph& graph = *source.inputs[0].graph;
  const auto as_matrix = [&](const View& view) {
    return batching.for_all(view.reshaped({view.size(-2), view.size(-1)}).value());
  };
  if (source.kind == Node::Kind::kProduct)
    return {as_matrix(source.inputs[0]).transposed(), as_matrix(source.inputs[1])};
  const View& list = source.inputs[1];
  const View indices = batching.for_all(list.reshaped({list.count(), 1}).value());
  const std::optional<Index> skipped = std::get<Node::OfRows>(source.detail).skipped;
  const View rows = as_matrix(source.inputs[0]);
  return {indices,
          skipped ? select(equal(indices, graph.literal(static_cast<double>(*skipped))), 0, rows)
                  : rows};
}

View squared_norms(const GradientPart& part, const Batching& batching) {
  if (!part.factors) return sum_of_squares(batching.for_all(part.whole));
  const auto [left, right] = rows_of(*part.factors, batching);
  const bool is_product = part.factors->kind == Node::Kind::kProduct;
  if (right.size(1) == 1)
    return is_product ? sum_of_squares(left) * sum_of_squares(right) : sum_of_squares(right);
  const View alike = is_product ? product(left, left.transposed()) : equal(left, left.transposed());
  return maximum(sum(alike * product(right, right.transposed()), {1, 2}), 0);
}

View scaled_sum(const GradientPart& part, const Batching& batching, const View& factors) {
  Graph& graph = *factors.graph;
  if (!part.factors) {
    const View each = batching.for_all(part.whole);
    Extents sizes(each.axes(), 1);
    sizes[0] = factors.size(0);
    return sum(each * factors.reshaped(sizes).value(), {0});
  }
  const auto [left, right] = rows_of(*part.factors, batching);
  const auto stacked = [&](const View& rows) {
    return graph.reshape(rows, {rows.size(0) * rows.size(1), rows.size(2)});
  };
  if (part.factors->kind == Node::Kind::kScatter)
    return scatter_rows(stacked(right * factors), left,
                        std::get<Node::OfRows>(part.factors->detail));
  return product(stacked(left * factors).transposed(), stacked(right));
}

}  // namespace

void clip_each_example(Graph& graph, Index examples, std::span<const int> of_each,
                       const View& limit) {
  // Products are not joined yet, since their terms may lie apart by other strides once they are
  // batched.
  graph.drop_dead_nodes();
  const std::vector<int> readers = graph.count_readers();
  std::vector<GradientPart> parts;
  for (const Node& node : graph.nodes) {
    if (node.kind != Node::Kind::kSink) continue;
    GradientPart& part = parts.emplace_back(*node.sink, node.inputs[0]);
    const Node* source = sole_source_of(graph, node, readers);
    if (source != nullptr && has_cheap_norm(*source)) part.factors = *source;
  }
  // The graph knows its writers by their places, so the old sinks are left for dead.
  for (Node& node : graph.nodes) {
    if (node.kind == Node::Kind::kSink)
      node = {.inputs = {graph.literal(0)}, .outputs = {graph.allocate({})}};
  }
  const Batching batching(graph, examples, of_each);
  View squares = graph.literal(0, {examples, 1, 1});
  for (const GradientPart& part : parts) {
    if (!part.whole.is(0)) squares = squares + squared_norms(part, batching);
  }
  const View factors = 1 / maximum(square_root(squares) / limit, 1);
  for (const GradientPart& part : parts)
    sink(part.whole.is(0) ? part.whole : scaled_sum(part, batching, factors), part.place.offset,
         part.place.is_statistic);
}

}  // namespace starling::compiler
