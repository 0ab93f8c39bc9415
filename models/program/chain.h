#pragma once

#include <cstdint>
#include <vector>

#include "models/spec/layout.h"

namespace starling {

/// A parameter or a running statistic that a layer of a Chain reads.
struct ChainTensor {
  int value = -1;            ///< In the model's graph.
  std::int64_t offset = -1;  ///< In the model's vector; negative if the tensor is frozen.

  bool exists() const { return value >= 0; }
  bool is_trained() const { return offset >= 0; }
};

/// A node of a model's graph in the form that the tuned kernels take. Its kind is one of kDense,
/// kConvolution, kRelu, kTanh, kMaxPool, kAveragePool, kDropout and kBatchNorm. A convolution has
/// stride 1, and the windows of a pooling lie side by side, except in chain_for_clipping().
struct ChainLayer {
  Layer::Kind kind{};
  Shape input, output;
  Window window;
  ChainTensor weight, bias;  ///< A layer may lack its bias, and a batch norm both.

  ChainTensor mean, variance;
  double epsilon = 0;
  /// What a gradient's entry for a statistic is multiplied by, for a momentum other than the usual.
  /// It is 0 if training too normalizes by the running statistics.
  double statistics_gain = 0;

  double rate = 0;  ///< Of dropout.
  int stream = 0;   ///< As in GraphNode.

  /// Whether it needs its input as an image, and not only as a row of numbers.
  bool needs_image() const {
    using enum Layer::Kind;
    return kind == kConvolution || kind == kMaxPool || kind == kAveragePool ||
           (kind == kBatchNorm && input.positions() > 1);
  }
  /// As in Layout::forward_flops.
  std::int64_t flops() const {
    if (kind == Layer::Kind::kDense) return 2 * input.numbers() * output.numbers();
    if (kind != Layer::Kind::kConvolution) return 0;
    return 2 * output.numbers() * input.channels * window.height * window.width;
  }
};

/// Layers of which each reads only what the one before it gives. None that needs an image comes
/// after a dense layer or a tanh.
struct Chain {
  std::vector<ChainLayer> layers;
};

}  // namespace starling
