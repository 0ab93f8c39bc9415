#include "models/backend/cpu/compiler/graph.h"

#include <algorithm>
#include <ranges>

namespace starling::compiler {
namespace {

/// A view of a copy as one of its source. `copy` and `source` have merged axes, in the copy's
/// order.
std::optional<View> in_the_source(const View& view, const View& copy, const View& source) {
  View moved = source;
  moved.sizes = view.sizes;
  moved.strides.assign(view.sizes.size(), 0);
  Extents furthest;
  for (Index run = 0; run < copy.axes(); ++run) {
    furthest.push_back(view.offset / copy.strides[run] % copy.sizes[run]);
    moved.offset += furthest.back() * source.strides[run];
  }
  for (Index axis = 0; axis < view.axes(); ++axis) {
    const Index stride = view.strides[axis];
    if (view.sizes[axis] == 1 || stride == 0) continue;
    const auto run = std::ranges::find_if(copy.strides, [&](Index own) { return own <= stride; }) -
                     copy.strides.begin();
    if (run == copy.axes() || stride % copy.strides[run] != 0) return std::nullopt;
    const Index steps = stride / copy.strides[run];
    furthest[run] += (view.sizes[axis] - 1) * steps;
    if (furthest[run] >= copy.sizes[run]) return std::nullopt;
    moved.strides[axis] = steps * source.strides[run];
  }
  return moved;
}

}  // namespace

View Graph::given(int region, const Extents& sizes, Index item_bytes) {
  View view = allocate(sizes, plain_order(std::ssize(sizes)), item_bytes);
  buffers.back().region = region;
  return view;
}

View Graph::allocate(const Extents& sizes, const Extents& order, Index item_bytes) {
  View view = literal(0, sizes);
  view.buffer = static_cast<int>(buffers.size());
  view.strides = dense_strides(sizes, order);
  buffers.push_back({view.count(), kArena, item_bytes});
  writers_.push_back(kNoWriter);
  return view;
}

View Graph::literal(double number, const Extents& sizes) {
  View view = View(number).expanded(sizes);
  view.graph = this;
  return view;
}

void Graph::note_writer(const Node& node, int place) {
  for (const View& output : node.outputs) {
    int& writer = writers_[output.buffer];
    const bool is_alone =
        writer == kNoWriter && output.distinct_count() == buffers[output.buffer].count;
    writer = is_alone ? place : kSeveralWriters;
  }
}

View Graph::add(Node node) {
  note_writer(node, static_cast<int>(nodes.size()));
  const Node& added = nodes.emplace_back(std::move(node));
  return added.outputs.empty() ? View() : added.outputs.front();
}

View Graph::copy(const View& source, const Extents& order) {
  return add({.inputs = {source}, .outputs = {allocate(source.sizes, order)}});
}

View Graph::map_once(MapOp op, const View& source, const Extents& order) {
  const auto [first, end] = maps_.equal_range(source.buffer);
  for (const std::size_t place : std::ranges::subrange(first, end) | std::views::values) {
    const Node& node = nodes[place];
    if (node.op == op && node.inputs[0] == source &&
        node.outputs[0].permuted(order).is_contiguous())
      return node.outputs[0];
  }
  maps_.emplace(source.buffer, nodes.size());
  return add({.op = op, .inputs = {source}, .outputs = {allocate(source.sizes, order)}});
}

int Graph::count_use(const View& view) {
  const auto [first, end] = uses_.equal_range(view.buffer);
  const auto known =
      std::find_if(first, end, [&](const auto& use) { return use.second.first == view; });
  return ++(known != end ? known : uses_.emplace(view.buffer, std::pair(view, 0)))->second.second;
}

View Graph::in_order(const View& view, const Extents& order) {
  return view.permuted(order).is_contiguous() ? view : map_once(MapOp::kCopy, view, order);
}

View Graph::reshape(const View& view, const Extents& sizes) {
  if (const std::optional<View> same = view.reshaped(sizes)) return *same;
  return contiguous(view).reshaped(sizes).value();
}

View Graph::before_copies(View view) const {
  for (const Node* writer = writer_of(view); writer != nullptr && writer->is_map(MapOp::kCopy);
       writer = writer_of(view)) {
    const Extents order = writer->outputs[0].order();
    View copy = writer->outputs[0].permuted(order);
    View source = writer->inputs[0].permuted(order);
    merge_axes(std::array{&copy, &source});
    const std::optional<View> moved = in_the_source(view, copy, source);
    if (!moved) break;
    view = *moved;
  }
  return view;
}

const Node* Graph::writer_of(const View& view) const {
  return view.is_literal() || writers_[view.buffer] < 0 ? nullptr : &nodes[writers_[view.buffer]];
}

std::vector<int> Graph::count_readers() const {
  std::vector<int> readers(buffers.size());
  const auto count = [&](const std::vector<View>& views) {
    for (const View& view : views) {
      if (!view.is_literal()) ++readers[view.buffer];
    }
  };
  for (const Node& node : nodes) count(node.inputs);
  count(results);
  return readers;
}

void Graph::drop_dead_nodes() {
  std::vector<bool> is_needed(buffers.size());
  for (const View& result : results) is_needed[result.buffer] = true;
  const auto is_read = [&](const View& output) -> bool { return is_needed[output.buffer]; };
  std::vector<Node> kept;
  for (Node& node : std::views::reverse(nodes)) {
    if (!node.outputs.empty() && std::ranges::none_of(node.outputs, is_read)) continue;
    if (node.kind == Node::Kind::kPool && !is_read(node.outputs.back())) node.outputs.pop_back();
    for (const View& input : node.inputs) {
      if (!input.is_literal()) is_needed[input.buffer] = true;
    }
    kept.push_back(std::move(node));
  }
  nodes.clear();
  maps_.clear();
  std::ranges::fill(writers_, kNoWriter);
  for (Node& node : std::views::reverse(kept)) add(std::move(node));
}

}  // namespace starling::compiler
