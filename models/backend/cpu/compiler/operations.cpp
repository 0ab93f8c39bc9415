#include "models/backend/cpu/compiler/operations.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace starling::compiler {
namespace {

/// A result that needs no node.
std::optional<View> known_result(MapOp op, const std::vector<View>& operands) {
  using enum MapOp;
  const View& a = operands.front();
  if (op == kSelect && a.is_literal()) return operands[a.is(0) ? 2 : 1];
  if (op < kAdd || op > kDivide) return std::nullopt;
  const View& b = operands[1];
  if (a.is_literal() && b.is_literal()) {
    const double x = a.literal;
    const double y = b.literal;
    return View(op == kAdd ? x + y : (op == kSubtract ? x - y : (op == kMultiply ? x * y : x / y)))
        .expanded(a.sizes);
  }
  const double neutral = op == kAdd || op == kSubtract ? 0 : 1;
  if (b.is(neutral)) return a;
  if (a.is(neutral) && (op == kAdd || op == kMultiply)) return b;
  return std::nullopt;
}

Extents broadcast_sizes(const std::vector<View>& operands) {
  Extents sizes(std::ranges::max(operands, {}, &View::axes).axes(), 1);
  for (const View& operand : operands) {
    for (Index axis = 1; axis <= operand.axes(); ++axis) {
      if (operand.size(-axis) != 1) sizes[sizes.size() - axis] = operand.size(-axis);
    }
  }
  return sizes;
}

View reduce(Node::Kind kind, const View& numbers, const Extents& axes) {
  Graph& graph = *numbers.graph;
  const View distinct = numbers.without_repeats();
  Extents kept = distinct.sizes;
  Extents sizes = numbers.sizes;
  double repeats = 1;
  for (const Index axis : axes) {
    if (kind == Node::Kind::kSum && numbers.strides[axis] == 0)
      repeats *= static_cast<double>(sizes[axis]);
    kept[axis] = sizes[axis] = 1;
  }
  if (numbers.count() == 0) return graph.literal(0, sizes);
  if (kept == distinct.sizes) return (distinct * repeats).expanded(sizes);
  const View result = graph.allocate(kept, distinct.order());
  graph.add({.kind = kind, .inputs = {distinct}, .outputs = {result.expanded(distinct.sizes)}});
  return (result * repeats).expanded(sizes);
}

}  // namespace

View map(MapOp op, std::vector<View> operands) {
  Graph* const graph =
      std::ranges::max(operands, {}, [](const View& view) { return view.graph != nullptr; }).graph;
  const Extents sizes = broadcast_sizes(operands);
  for (View& operand : operands) operand = operand.expanded(sizes);
  if (std::optional<View> known = known_result(op, operands)) {
    known->graph = graph;
    return *known;
  }
  if (operands.front().count() == 0) return graph->literal(0, sizes);
  for (Index axis = 0; axis < std::ssize(sizes); ++axis) {
    if (std::ranges::any_of(operands, [&](const View& view) { return view.strides[axis] != 0; }))
      continue;
    for (View& operand : operands) operand.sizes[axis] = 1;
  }
  // A backward pass often needs such a function of the same numbers, and reads it sooner than it
  // would compute it.
  const bool is_costly = op >= MapOp::kExp && op <= MapOp::kNormalCdf;
  const Extents order = common_order(operands);
  if (is_costly) return graph->map_once(op, operands.front(), order).expanded(sizes);
  const View result = graph->allocate(operands.front().sizes, order);
  return graph->add({.op = op, .inputs = std::move(operands), .outputs = {result}}).expanded(sizes);
}

View sum(const View& terms, const Extents& axes) { return reduce(Node::Kind::kSum, terms, axes); }

View mean(const View& terms, const Extents& axes) {
  double count = 1;
  for (const Index axis : axes) count *= static_cast<double>(terms.sizes[axis]);
  return sum(terms, axes) * (1 / count);
}

View largest(const View& numbers, const Extents& axes) {
  return reduce(Node::Kind::kLargest, numbers, axes);
}

View product(const View& a, const View& b) {
  Graph& graph = *a.graph;
  Extents sizes = a.sizes;
  sizes.back() = b.size(-1);
  if (a.size(-1) != b.size(-2)) throw std::invalid_argument("two matrices cannot be multiplied");
  if (a.is(0) || b.is(0) || a.count() == 0 || b.count() == 0) return graph.literal(0, sizes);
  // A recurrence uses one matrix again and again, which is then worth transposing once.
  constexpr int kFewUses = 2;
  const bool is_usable =
      !b.is_literal() &&
      (b.is_dense_along(-1) || (b.is_dense_along(-2) && graph.count_use(b) <= kFewUses));
  return graph.add(
      {.kind = Node::Kind::kProduct,
       .inputs = {a.is_literal() ? graph.contiguous(a) : a, is_usable ? b : graph.contiguous(b)},
       .outputs = {graph.allocate(sizes)}});
}

View assemble(const Assembly& assembly, double rest) {
  const auto distinct = [](const auto& part) { return part.second.distinct_count(); };
  const View& model = std::ranges::max_element(assembly.parts, {}, distinct)->second;
  Graph& graph = *model.graph;
  const Index axis = assembly.axis;
  Extents order = model.order();
  // Slices that are stacked are best kept whole, unless they are to lie side by side.
  if (model.sizes[axis] == 1 && axis + 1 < model.axes()) {
    const auto place = std::ranges::find(order, axis);
    if (const auto next = std::ranges::find(order, axis + 1); next < place)
      std::rotate(next, place, place + 1);
  }
  const View whole = graph.allocate(assembly.sizes, order);
  Index done = 0;
  const auto write = [&](const View& part, Index length) {
    if (length == 0) return;
    const View place = whole.narrowed(axis, std::exchange(done, done + length), length);
    graph.add({.inputs = {part.expanded(place.sizes)}, .outputs = {place}});
  };
  for (const auto& [first, part] : assembly.parts) {
    write(graph.literal(rest), first - done);
    write(part, part.sizes[axis]);
  }
  write(graph.literal(rest), assembly.sizes[axis] - done);
  return whole;
}

View gather_rows(const View& table, const View& indices) {
  Graph& graph = *table.graph;
  const View list = graph.contiguous(indices);
  check_indices(list, {table.size(0)});
  return graph.add(
      {.kind = Node::Kind::kGather,
       .inputs = {table.is_dense_along(1) && !table.is_literal() ? table : graph.contiguous(table),
                  list},
       .outputs = {graph.allocate({indices.count(), table.size(1)})}});
}

View scatter_rows(const View& rows, const View& indices, const Node::OfRows& table) {
  Graph& graph = *rows.graph;
  const View list = graph.contiguous(indices);
  check_indices(list, {table.rows});
  return graph.add({.kind = Node::Kind::kScatter,
                    .inputs = {graph.contiguous(rows), list},
                    .outputs = {graph.allocate({table.rows, rows.size(1)})},
                    .detail = table});
}

void check_indices(const View& indices, const Node::OfRows& table) {
  indices.graph->add({.kind = Node::Kind::kCheck,
                      .inputs = {indices.graph->contiguous(indices)},
                      .detail = table});
}

void sink(const View& gradient, Index offset, bool is_statistic) {
  const View source = gradient.is(0) ? gradient : gradient.graph->contiguous(gradient);
  gradient.graph->add({.kind = Node::Kind::kSink,
                       .inputs = {source},
                       .sink = SinkPlace{offset, gradient.count(), is_statistic}});
}

}  // namespace starling::compiler
