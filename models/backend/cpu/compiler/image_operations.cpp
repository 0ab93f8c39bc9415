#include "models/backend/cpu/compiler/image_operations.h"

#include <algorithm>

#include "models/backend/cpu/compiler/operations.h"

namespace starling::compiler {
namespace {

const Extents kChannelsLast{0, 2, 3, 1};
const Extents kExamplesLast{1, 2, 3, 0};

const Extents& order_of_images(bool has_examples_last) {
  return has_examples_last ? kExamplesLast : kChannelsLast;
}

View laid_out(const View& images, bool has_examples_last) {
  return images.graph->in_order(images, order_of_images(has_examples_last));
}

View new_images(Graph& graph, Index images, const ImageSize& size, bool has_examples_last) {
  return graph.allocate({images, size.channels, size.height, size.width},
                        order_of_images(has_examples_last));
}

/// What a pooling reads or writes. With the examples last, each channel is an image to it.
View new_images(Graph& graph, const Node::OfPool& pooling, const ImageSize& size) {
  const View made = new_images(graph, pooling.images, size, false);
  return pooling.has_examples_last ? made.permuted({1, 0, 2, 3}) : made;
}

/// A filter of one pixel is a plain product.
bool is_pointwise(const ConvolutionShape& shape) {
  return shape.window.taps() == 1 && shape.groups == 1 &&
         shape.window.stride == SlidingWindow().stride &&
         shape.window.padding == SlidingWindow().padding;
}

/// With a row for each pixel.
View as_rows(const View& images) {
  return images.graph->reshape(images.permuted(kChannelsLast),
                               {images.count() / images.size(1), images.size(1)});
}

View as_images(const View& rows, Index images, const ImageSize& size) {
  return rows.reshaped({images, size.height, size.width, size.channels})->permuted({0, 3, 1, 2});
}

View as_matrix(const View& filters) { return filters.squeezed(3).squeezed(2); }

View add_convolution(ConvolutionRole role, const ConvolutionShape& shape, std::vector<View> inputs,
                     const View& result) {
  return result.graph->add({.kind = Node::Kind::kConvolution,
                            .inputs = std::move(inputs),
                            .outputs = {result},
                            .detail = Node::OfConvolution{role, shape}});
}

}  // namespace

bool has_examples_last(const View& images) {
  return images.size(0) > 1 && images.size(1) > 1 && images.permuted(kExamplesLast).is_contiguous();
}

ConvolutionShape convolution_shape(const Extents& input, const Extents& output,
                                   const SlidingWindow& window, Index groups) {
  return {
      input[0], groups, {input[2], input[3], input[1]}, {output[2], output[3], output[1]}, window};
}

View convolve(const ConvolutionShape& shape, const View& images, const View& filters,
              const std::optional<View>& bias) {
  Graph& graph = *images.graph;
  if (is_pointwise(shape)) {
    const View rows = product(as_rows(images), as_matrix(filters).transposed());
    return as_images(bias ? rows + *bias : rows, shape.images, shape.output);
  }
  std::vector inputs{laid_out(images, shape.has_examples_last), graph.contiguous(filters)};
  if (bias) inputs.push_back(graph.contiguous(*bias));
  return add_convolution(ConvolutionRole::kOutput, shape, inputs,
                         new_images(graph, shape.images, shape.output, shape.has_examples_last));
}

View gradient_of_images(const ConvolutionShape& shape, const View& errors, const View& filters) {
  Graph& graph = *errors.graph;
  if (is_pointwise(shape))
    return as_images(product(as_rows(errors), as_matrix(filters)), shape.images, shape.input);
  const std::vector inputs{laid_out(errors, shape.has_examples_last), graph.contiguous(filters)};
  return add_convolution(ConvolutionRole::kInputGradient, shape, inputs,
                         new_images(graph, shape.images, shape.input, shape.has_examples_last));
}

View gradient_of_filters(const ConvolutionShape& shape, const View& images, const View& errors) {
  if (is_pointwise(shape))
    return product(as_rows(errors).transposed(), as_rows(laid_out(images, false)))
        .unsqueezed(2)
        .unsqueezed(3);
  const std::vector inputs{laid_out(images, shape.has_examples_last),
                           laid_out(errors, shape.has_examples_last)};
  const auto [height, width] = shape.window.size;
  return add_convolution(
      ConvolutionRole::kFilterGradient, shape, inputs,
      images.graph->allocate(
          {shape.output.channels, shape.input.channels / shape.groups, height, width}));
}

Node::OfPool pooling(Extents input, const SourceLines& lines, bool takes_largest,
                     bool has_examples_last) {
  if (has_examples_last) std::swap(input[0], input[1]);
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
      if (down.places.empty() || across.places.empty())
        throw std::invalid_argument("a window has no pixel");
      made.ends.push_back(std::ssize(made.sources));
      if (!takes_largest)
        made.shares.push_back(1 / static_cast<double>(down.divisor * across.divisor));
    }
  }
  made.uses_each_once = std::ranges::count(uses, 1) == std::ssize(uses);
  const Index each = made.ends.front();
  if (std::ranges::adjacent_find(
          made.ends, [&](Index end, Index next) { return next - end != each; }) == made.ends.end())
    made.sources_each = each;
  return {std::make_shared<const PixelSources>(std::move(made)), input[0], has_examples_last};
}

std::vector<View> pool(const Node::OfPool& pooling, const View& images,
                       const std::optional<View>& slopes) {
  Graph& graph = *images.graph;
  std::vector inputs{laid_out(images, pooling.has_examples_last)};
  if (slopes) inputs.push_back(graph.contiguous(*slopes));
  std::vector outputs{new_images(graph, pooling, pooling.sources->output)};
  if (pooling.sources->shares.empty())
    outputs.push_back(new_images(graph, pooling, pooling.sources->output));
  graph.add({.kind = Node::Kind::kPool, .inputs = inputs, .outputs = outputs, .detail = pooling});
  return outputs;
}

View unpool(const Node::OfPool& pooling, const View& errors, const std::optional<View>& winners) {
  Graph& graph = *errors.graph;
  std::vector inputs{laid_out(errors, pooling.has_examples_last)};
  if (winners) inputs.push_back(*winners);
  return graph.add({.kind = Node::Kind::kUnpool,
                    .inputs = inputs,
                    .outputs = {new_images(graph, pooling, pooling.sources->input)},
                    .detail = pooling});
}

}  // namespace starling::compiler
