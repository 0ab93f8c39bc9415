#include <ATen/native/AdaptivePooling.h>
#include <ATen/native/Pool.h>

#include "models/backend/cpu/compiler/image_operations.h"
#include "models/backend/torch/tracing/lowerings.h"

namespace starling::compiler {
namespace {

/// From `first` on, the arguments are the images, the window, its stride and padding, and then either
/// its dilation and ceil_mode, or ceil_mode, count_include_pad and divisor_override.
Node::OfPool sliding(const Call& call, std::size_t first, bool takes_largest) {
  const Extents input = extents_of(call.tensor(first).sizes());
  SourceLines lines;
  for (const std::size_t axis : {0, 1}) {
    const auto given = [&](std::size_t place) { return axis == 0 ? call.wholes(first + place).front() : call.wholes(first + place).back(); };
    const Index length = input[axis + 2];
    const Index size = given(1);
    const Index stride = call.wholes(first + 2).empty() ? size : given(2);
    const Index padding = given(3);
    const Index dilation = takes_largest ? given(4) : 1;
    const Index count = at::native::pooling_output_shape(length, size, padding, stride, dilation, call.flag(first + (takes_largest ? 5 : 4)));
    TORCH_CHECK(count > 0, "a window is larger than its input");
    for (Index start = -padding; std::ssize(lines.at(axis)) < count; start += stride) {
      SourceLine& line = lines.at(axis).emplace_back();
      for (Index place = start; place < std::min(start + (size * dilation), length); place += dilation) {
        if (place >= 0) line.places.push_back(place);
      }
      if (takes_largest) continue;
      line.divisor = call.flag(first + 5) ? std::min(size, length + padding - start) : std::ssize(line.places);
      if (call.has(first + 6)) line.divisor = axis == 0 ? call.whole(first + 6) : 1;
    }
  }
  return pooling(input, lines, takes_largest);
}

/// Each output takes an even share of the input. With more outputs than inputs, in a whole ratio,
/// that is the nearest pixel.
Node::OfPool adaptive(const Extents& input, const Extents& output, bool takes_largest) {
  SourceLines lines;
  for (const std::size_t axis : {0, 1}) {
    const Index count = output[output.size() - 2 + axis];
    for (Index i = 0; i < count; ++i) {
      SourceLine& line = lines.at(axis).emplace_back();
      for (Index place = at::native::start_index(i, count, input[axis + 2]); place < at::native::end_index(i, count, input[axis + 2]); ++place)
        line.places.push_back(place);
      line.divisor = std::ssize(line.places);
    }
  }
  return pooling(input, lines, takes_largest);
}

/// The scales, if there are any, are the last two arguments.
bool enlarges_evenly(const Call& call, const Extents& input) {
  return std::ranges::all_of(std::array{0, 1}, [&](int axis) {
    const Index factor = call.wholes(1)[axis] / input[axis + 2];
    const std::size_t scale = call.arguments.size() - 2 + axis;
    return factor * input[axis + 2] == call.wholes(1)[axis] && (!call.has(scale) || call.number(scale) == static_cast<double>(factor));
  });
}

/// The same view of what a ReLU was given, if it is one of what a ReLU made.
std::optional<View> before_relu(View view) {
  const Node* relu = view.graph->writer_of(view);
  if (relu == nullptr || !relu->is_map(MapOp::kMaximum) || !relu->inputs[1].is(0)) return std::nullopt;
  View twin = relu->outputs[0];
  twin.buffer = view.buffer = relu->inputs[0].buffer;
  return twin == relu->inputs[0] ? std::optional(view) : std::nullopt;
}

/// ReLU gives the same after the largest of a window is taken as before, and then has less to do.
Results largest_of_windows(const Node::OfPool& pooling, const View& images) {
  const std::optional<View> raw = before_relu(images);
  const std::vector<View> made = pool(pooling, raw.value_or(images));
  Result winners(made[1], at::kLong);
  winners.is_private = true;
  return {raw ? maximum(made[0], 0) : made[0], winners};
}

Results unpool_largest(const Call& call) {
  if (call.tensor(1).dim() != 4) return {};
  const View winners = call.recorder.stored(call.arguments.back().toTensor(), true);
  const Node::OfPool pooling = std::get<Node::OfPool>(call.recorder.graph.writer_of(winners)->detail);
  return {unpool(pooling, call[0], winners)};
}

}  // namespace

std::optional<View> rectified_before_unpooling(const View& errors, const View& rectified) {
  const Graph& graph = *errors.graph;
  const Node* unpooling = graph.writer_of(errors);
  const std::optional<View> raw = before_relu(rectified);
  if (unpooling == nullptr || unpooling->kind != Node::Kind::kUnpool || unpooling->inputs.size() != 2 || !raw) return std::nullopt;
  const Node pooled = *graph.writer_of(unpooling->inputs[1]);
  View result = errors;
  result.buffer = raw->buffer;
  if (result != *raw || pooled.inputs[0].buffer != raw->buffer || pooled.inputs[0].count() != graph.buffers[raw->buffer].count) return std::nullopt;
  const View smaller = unpooling->inputs[0];
  result.buffer = unpool(std::get<Node::OfPool>(pooled.detail), keep_if_less(0, pooled.outputs[0], smaller), pooled.outputs[1]).buffer;
  return result;
}

void add_poolings(Lowerings& table) {
  const auto add = [&](const char* name, Results (*write)(const Call&)) {
    table.add({name}, [write](const Call& call) { return call.tensor(0).dim() == 4 ? write(call) : Results(); });
  };
  add("max_pool2d_with_indices", [](const Call& c) { return largest_of_windows(sliding(c, 0, true), c[0]); });
  add("adaptive_max_pool2d", [](const Call& c) { return largest_of_windows(adaptive(c[0].sizes, c.wholes(1), true), c[0]); });
  table.add({"max_pool2d_with_indices_backward", "adaptive_max_pool2d_backward"}, unpool_largest);
  add("avg_pool2d", [](const Call& c) { return Results{pool(sliding(c, 0, false), c[0]).front()}; });
  add("avg_pool2d_backward", [](const Call& c) { return Results{unpool(sliding(c, 1, false), c[0], {})}; });
  add("_adaptive_avg_pool2d", [](const Call& c) { return Results{pool(adaptive(c[0].sizes, c.wholes(1), false), c[0]).front()}; });
  add("_adaptive_avg_pool2d_backward", [](const Call& c) { return Results{unpool(adaptive(c[1].sizes, c[0].sizes, false), c[0], {})}; });
  add("upsample_nearest2d", [](const Call& c) {
    return enlarges_evenly(c, c[0].sizes) ? Results{pool(adaptive(c[0].sizes, c.wholes(1), false), c[0]).front()} : Results();
  });
  add("upsample_nearest2d_backward", [](const Call& c) {
    return enlarges_evenly(c, c.wholes(2)) ? Results{unpool(adaptive(c.wholes(2), c.wholes(1), false), c[0], {})} : Results();
  });
}

}  // namespace starling::compiler
