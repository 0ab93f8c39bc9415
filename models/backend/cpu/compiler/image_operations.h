#pragma once

#include "models/backend/cpu/compiler/graph.h"

// Operations on images [images, channels, height, width], with filters in PyTorch's shape. They
// copy what is not laid out as their kernels need it, and their results have the channels last, or
// the examples where a shape says so.

namespace starling::compiler {

bool has_examples_last(const View& images);

/// Between images of these sizes.
ConvolutionShape convolution_shape(const Extents& input, const Extents& output,
                                   const SlidingWindow& window, Index groups);

View convolve(const ConvolutionShape& shape, const View& images, const View& filters,
              const std::optional<View>& bias);
View gradient_of_images(const ConvolutionShape& shape, const View& errors, const View& filters);
View gradient_of_filters(const ConvolutionShape& shape, const View& images, const View& errors);

/// Along one axis, the input's places that each of the output is made from, and how many a mean of
/// those is to be divided by.
struct SourceLine {
  std::vector<Index> places;
  Index divisor = 1;
};
using SourceLines = std::array<std::vector<SourceLine>, 2>;

Node::OfPool pooling(Extents input, const SourceLines& lines, bool takes_largest,
                     bool has_examples_last);
/// Gives the output and, if it takes the largest, which those were. With `slopes` [images,
/// channels], it takes the numbers that are largest times those, and the channels must be last.
std::vector<View> pool(const Node::OfPool& pooling, const View& images,
                       const std::optional<View>& slopes = {});
View unpool(const Node::OfPool& pooling, const View& errors, const std::optional<View>& winners);

}  // namespace starling::compiler
