#include "models/backend/cpu/compiler/image_operations.h"

#include <algorithm>

#include "models/backend/cpu/compiler/operations.h"

namespace starling::compiler {
namespace {

const Extents kChannelsLast{0, 2, 3, 1};
const Extents kOutputsLast{1, 2, 3, 0};

View channels_last(const View& images) { return images.graph->in_order(images, kChannelsLast); }

View new_images(Graph& graph, Index images, const ImageSize& size) {
  return graph.allocate({images, size.channels, size.height, size.width}, kChannelsLast);
}

/// A filter of one pixel is a plain product.
bool is_pointwise(const ConvolutionShape& shape) {
  return shape.window.taps() == 1 && shape.groups == 1 && shape.window.stride == SlidingWindow().stride &&
         shape.window.padding == SlidingWindow().padding;
}

/// With a row for each pixel.
View as_rows(const View& images) {
  return images.graph->reshape(images.permuted(kChannelsLast), {images.count() / images.size(1), images.size(1)});
}

View as_images(const View& rows, Index images, const ImageSize& size) {
  return rows.reshaped({images, size.height, size.width, size.channels})->permuted({0, 3, 1, 2});
}

View as_matrix(const View& filters) { return filters.squeezed(3).squeezed(2); }

View add_convolution(ConvolutionRole role, const ConvolutionShape& shape, std::vector<View> inputs, const View& result) {
  return result.graph->add({.kind = Node::Kind::kConvolution,
                            .inputs = std::move(inputs),
                            .outputs = {result},
                            .detail = Node::OfConvolution{role, shape}});
}

}  // namespace

ConvolutionShape convolution_shape(const Extents& input, const Extents& output, const SlidingWindow& window, Index groups) {
  return {input[0], groups, {input[2], input[3], input[1]}, {output[2], output[3], output[1]}, window};
}

View convolve(const ConvolutionShape& shape, const View& images, const View& filters, const std::optional<View>& bias) {
  Graph& graph = *images.graph;
  if (is_pointwise(shape)) {
    const View rows = product(as_rows(images), as_matrix(filters).transposed());
    return as_images(bias ? rows + *bias : rows, shape.images, shape.output);
  }
  std::vector inputs{channels_last(images), graph.in_order(filters, kOutputsLast)};
  if (bias) inputs.push_back(graph.contiguous(*bias));
  return add_convolution(ConvolutionRole::kOutput, shape, inputs, new_images(graph, shape.images, shape.output));
}

View gradient_of_images(const ConvolutionShape& shape, const View& errors, const View& filters) {
  Graph& graph = *errors.graph;
  if (is_pointwise(shape)) return as_images(product(as_rows(errors), as_matrix(filters)), shape.images, shape.input);
  const std::vector inputs{channels_last(errors), graph.in_order(filters, shape.is_depthwise() ? kOutputsLast : kChannelsLast)};
  return add_convolution(ConvolutionRole::kInputGradient, shape, inputs, new_images(graph, shape.images, shape.input));
}

View gradient_of_filters(const ConvolutionShape& shape, const View& images, const View& errors) {
  if (is_pointwise(shape))
    return product(as_rows(errors).transposed(), as_rows(channels_last(images))).unsqueezed(2).unsqueezed(3);
  const std::vector inputs{channels_last(images), channels_last(errors)};
  const auto [height, width] = shape.window.size;
  return add_convolution(ConvolutionRole::kFilterGradient, shape, inputs,
      images.graph->allocate({shape.output.channels, shape.input.channels / shape.groups, height, width}, kOutputsLast));
}

Node::OfPool pooling(const Extents& input, const SourceLines& lines, bool takes_largest) {
  PixelSources made{.input = {input[2], input[3], input[1]},
                    .output = {std::ssize(lines[0]), std::ssize(lines[1]), input[1]}};
  std::vector<int> uses(made.input.pixels());
  for (const SourceLine& down : lines[0]) {
    for (const SourceLine& across : lines[1]) {
      for (const Index y : down.places) {
        for (const Index x : across.places) {
          ++uses[(y * made.input.width) + x];
          made.sources.push_back((y * made.input.line()) + (x * made.input.channels));
        }
      }
      if (down.places.empty() || across.places.empty()) throw std::invalid_argument("a window has no pixel");
      made.ends.push_back(std::ssize(made.sources));
      if (!takes_largest) made.shares.push_back(1 / static_cast<double>(down.divisor * across.divisor));
    }
  }
  made.uses_each_once = std::ranges::count(uses, 1) == std::ssize(uses);
  return {std::make_shared<const PixelSources>(std::move(made)), input[0]};
}

std::vector<View> pool(const Node::OfPool& pooling, const View& images) {
  Graph& graph = *images.graph;
  const View input = channels_last(images);
  std::vector outputs{new_images(graph, pooling.images, pooling.sources->output)};
  if (pooling.sources->shares.empty()) outputs.push_back(new_images(graph, pooling.images, pooling.sources->output));
  graph.add({.kind = Node::Kind::kPool, .inputs = {input}, .outputs = outputs, .detail = pooling});
  return outputs;
}

View unpool(const Node::OfPool& pooling, const View& errors, const std::optional<View>& winners) {
  Graph& graph = *errors.graph;
  std::vector inputs{channels_last(errors)};
  if (winners) inputs.push_back(*winners);
  return graph.add({.kind = Node::Kind::kUnpool,
                    .inputs = inputs,
                    .outputs = {new_images(graph, pooling.images, pooling.sources->input)},
                    .detail = pooling});
}

}  // namespace starling::compiler
