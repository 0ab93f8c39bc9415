#include <ATen/native/AdaptivePooling.h>
#include <ATen/native/Pool.h>

#include "models/backend/cpu/compiler/image_operations.h"
#include "models/backend/torch/tracing/lowerings.h"

namespace starling::compiler {
namespace {

std::vector<Index> places_within(Index length, Index start, Index size, Index dilation) {
  std::vector<Index> places;
  for (Index place = start; place < std::min(start + (size * dilation), length);
       place += dilation) {
    if (place >= 0) places.push_back(place);
  }
  return places;
}

/// From `first` on, the arguments are the images, the window, its stride and padding, and then
/// either its dilation and ceil_mode, or ceil_mode, count_include_pad and divisor_override.
Node::OfPool sliding(const Call& call, std::size_t first, bool takes_largest) {
  const Extents input = extents_of(call.tensor(first).sizes());
  SourceLines lines;
  for (const std::size_t axis : {0, 1}) {
    const auto given = [&](std::size_t place) {
      return axis == 0 ? call.wholes(first + place).front() : call.wholes(first + place).back();
    };
    const Index length = input[axis + 2];
    const Index size = given(1);
    const Index stride = call.wholes(first + 2).empty() ? size : given(2);
    const Index padding = given(3);
    const Index dilation = takes_largest ? given(4) : 1;
    const Index count = at::native::pooling_output_shape(
        length, size, padding, stride, dilation, call.flag(first + (takes_largest ? 5 : 4)));
    TORCH_CHECK(count > 0, "a window is larger than its input");
    for (Index start = -padding; std::ssize(lines.at(axis)) < count; start += stride) {
      SourceLine& line = lines.at(axis).emplace_back();
      line.places = places_within(length, start, size, dilation);
      if (takes_largest) continue;
      line.divisor =
          call.flag(first + 5) ? std::min(size, length + padding - start) : std::ssize(line.places);
      if (call.has(first + 6)) line.divisor = axis == 0 ? call.whole(first + 6) : 1;
    }
  }
  return pooling(input, lines, takes_largest, has_examples_last(call[0]));
}

/// Each output takes an even share of the input. With more outputs than inputs, in a whole ratio,
/// that is the nearest pixel.
Node::OfPool adaptive(const Call& call, const Extents& input, const Extents& output,
                      bool takes_largest) {
  SourceLines lines;
  for (const std::size_t axis : {0, 1}) {
    const Index count = output[output.size() - 2 + axis];
    for (Index i = 0; i < count; ++i) {
      SourceLine& line = lines.at(axis).emplace_back();
      for (Index place = at::native::start_index(i, count, input[axis + 2]);
           place < at::native::end_index(i, count, input[axis + 2]); ++place)
        line.places.push_back(place);
      line.divisor = std::ssize(line.places);
    }
  }
  return pooling(input, lines, takes_largest, has_examples_last(call[0]));
}

/// The scales, if there are any, are the last two arguments.
bool enlarges_evenly(const Call& call, const Extents& input) {
  return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
    const Index factor = call.wholes(1)[axis] / input[axis + 2];
    const std::size_t scale = call.arguments.size() - 2 + axis;
    return factor * input[axis + 2] == call.wholes(1)[axis] &&
           (!call.has(scale) || call.number(scale) == static_cast<double>(factor));
  });
}

/// Whether two views differ only in their buffers.
bool are_twins(View one, const View& other) {
  one.buffer = other.buffer;
  return one == other;
}

/// The same view of what a ReLU was given, if it is one of what a ReLU made.
std::optional<View> before_relu(View view) {
  const Node* relu = view.graph->writer_of(view);
  if (relu == nullptr || !relu->is_map(MapOp::kMaximum) || !relu->inputs[1].is(0))
    return std::nullopt;
  view.buffer = relu->inputs[0].buffer;
  return are_twins(relu->outputs[0], relu->inputs[0]) ? std::optional(view) : std::nullopt;
}

/// For images whose channels are last, and that an `op` made: its operands, in the same shape.
std::optional<std::array<View, 2>> operands_of(MapOp op, const View& images) {
  const Node* writer = images.graph->writer_of(images);
  const View in_memory = images.permuted({0, 2, 3, 1});
  if (writer == nullptr || !writer->is_map(op) || !images.graph->is_whole(in_memory))
    return std::nullopt;
  std::array<View, 2> operands;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::optional<View> same =
        writer->inputs[i].permuted(writer->outputs[0].order()).reshaped(in_memory.sizes);
    if (!same) return std::nullopt;
    operands.at(i) = same->permuted({0, 3, 1, 2});
  }
  return operands;
}

/// The winners of what a norm scales and shifts can be found without it, and then only they need
/// it.
std::vector<View> pool_through_a_norm(const Node::OfPool& pooling, const View& images) {
  const auto is_by_channel = [](const View& view) {
    return view.without_repeats().size(2) * view.without_repeats().size(3) == 1;
  };
  const auto terms = pooling.has_examples_last ? std::nullopt : operands_of(MapOp::kAdd, images);
  const auto factors = terms && is_by_channel(terms->back())
                           ? operands_of(MapOp::kMultiply, terms->front())
                           : std::nullopt;
  if (!factors || !is_by_channel(factors->back())) return pool(pooling, images);
  const View scale = factors->back().narrowed(2, 0, 1).narrowed(3, 0, 1);
  std::vector<View> made = pool(pooling, factors->front(), scale.squeezed(3).squeezed(2));
  made[0] = (made[0] * scale) + terms->back().without_repeats();
  return made;
}

/// ReLU gives the same after the largest of a window is taken as before, and then has less to do.
Results largest_of_windows(const Call& call, const Node::OfPool& pooling) {
  const std::optional<View> raw = before_relu(call[0]);
  const std::vector<View> made = pool_through_a_norm(pooling, raw.value_or(call[0]));
  if (raw) call.recorder.moved_relus.set(made[1], {*raw, made[0]});
  Result winners(made[1], at::kLong);
  winners.is_private = true;
  return {raw ? maximum(made[0], 0) : made[0], winners};
}

/// Null unless the errors are all that unpooling the largest gave.
const Node* unpooling_of(const View& errors) {
  const Node* writer = errors.graph->writer_of(errors);
  const bool is_so =
      writer != nullptr && writer->kind == Node::Kind::kUnpool && writer->inputs.size() == 2;
  return is_so && errors.distinct_count() == writer->outputs[0].count() ? writer : nullptr;
}

Results unpool_largest(const Call& call) {
  if (call.tensor(1).dim() != 4) return {};
  const View winners = call.recorder.stored(call.arguments.back().toTensor(), true);
  const Node::OfPool pooling =
      std::get<Node::OfPool>(call.recorder.graph.writer_of(winners)->detail);
  return {unpool(pooling, call[0], winners)};
}

}  // namespace

std::optional<View> rectified_before_unpooling(Recorder& recorder, const View& errors,
                                               const View& rectified) {
  if (unpooling_of(errors) == nullptr) return std::nullopt;
  const Node unpooling = *unpooling_of(errors);
  const auto* moved = recorder.moved_relus.find(unpooling.inputs[1]);
  const std::optional<View> raw = before_relu(rectified);
  if (moved == nullptr || !raw || raw->buffer != moved->first.buffer || !are_twins(errors, *raw) ||
      !are_twins(unpooling.outputs[0], moved->first))
    return std::nullopt;
  View result = errors;
  result.buffer = unpool(std::get<Node::OfPool>(unpooling.detail),
                         keep_if_less(0, moved->second, unpooling.inputs[0]), unpooling.inputs[1])
                      .buffer;
  return result;
}

std::optional<std::pair<View, View>> at_the_winners(const View& errors, const View& x) {
  const Node* unpooling = unpooling_of(errors);
  if (unpooling == nullptr || !are_twins(errors, x)) return std::nullopt;
  const Node& pooled = *x.graph->writer_of(unpooling->inputs[1]);
  const View& images = pooled.inputs[0];
  const bool has_same_channels = x.size(0) == images.size(0) &&
                                 x.narrowed(1, 0, 1).count() == images.narrowed(1, 0, 1).count() &&
                                 x.stride(1) == images.stride(1) && x.stride(0) == images.stride(0);
  if (images.buffer != x.buffer || !are_twins(unpooling->outputs[0], images) || !has_same_channels)
    return std::nullopt;
  return std::pair(unpooling->inputs[0], pooled.outputs[0]);
}

std::optional<View> unpooled_through_a_norm(const View& errors, const View& x,
                                            const std::array<View, 3>& by_channel) {
  if (!at_the_winners(errors, x)) return std::nullopt;
  Graph& graph = *x.graph;
  Node node = *unpooling_of(errors);
  const Node::OfPool& pooling = std::get<Node::OfPool>(node.detail);
  if (pooling.has_examples_last || !pooling.sources->uses_each_once) return std::nullopt;
  node.inputs.push_back(graph.writer_of(node.inputs[1])->inputs[0]);
  for (const View& each : by_channel)
    node.inputs.push_back(graph.contiguous(
        graph.reshape(each, {each.size(0), x.size(1)}).expanded({x.size(0), x.size(1)})));
  View result = errors;
  result.buffer = node.outputs[0].buffer = graph.allocate({x.count()}).buffer;
  graph.add(std::move(node));
  return result;
}

void add_poolings(Lowerings& table) {
  const auto add = [&](const char* name, Results (*write)(const Call&)) {
    table.add({name}, [write](const Call& call) {
      return call.tensor(0).dim() == 4 ? write(call) : Results();
    });
  };
  add("max_pool2d_with_indices",
      [](const Call& c) { return largest_of_windows(c, sliding(c, 0, true)); });
  add("adaptive_max_pool2d", [](const Call& c) {
    return largest_of_windows(c, adaptive(c, c[0].sizes, c.wholes(1), true));
  });
  table.add({"max_pool2d_with_indices_backward", "adaptive_max_pool2d_backward"}, unpool_largest);
  add("avg_pool2d",
      [](const Call& c) { return Results{pool(sliding(c, 0, false), c[0]).front()}; });
  add("avg_pool2d_backward",
      [](const Call& c) { return Results{unpool(sliding(c, 1, false), c[0], {})}; });
  add("_adaptive_avg_pool2d", [](const Call& c) {
    return Results{pool(adaptive(c, c[0].sizes, c.wholes(1), false), c[0]).front()};
  });
  add("_adaptive_avg_pool2d_backward", [](const Call& c) {
    return Results{unpool(adaptive(c, c[1].sizes, c[0].sizes, false), c[0], {})};
  });
  add("upsample_nearest2d", [](const Call& c) {
    return enlarges_evenly(c, c[0].sizes)
               ? Results{pool(adaptive(c, c[0].sizes, c.wholes(1), false), c[0]).front()}
               : Results();
  });
  add("upsample_nearest2d_backward", [](const Call& c) {
    return enlarges_evenly(c, c.wholes(2))
               ? Results{unpool(adaptive(c, c.wholes(2), c.wholes(1), false), c[0], {})}
               : Results();
  });
}

}  // namespace starling::compiler
