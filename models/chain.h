#pragma once

#include <cstdint>
#include <vector>

#include "models/layout.h"

namespace starling {

/// A parameter or a running statistic that a layer of a Chain reads.
struct ChainTensor {
  int value = -1;            ///< In the model's graph.
  std::int64_t offset = -1;  ///< In the model's vector; negative if the tensor is frozen.

  bool exists() const { return value >= 0; }
};

/// A node of a model's graph in the form that the tuned kernels take. Its kind is one of kDense,
/// kConvolution, kRelu, kTanh, kMaxPool, kAveragePool, kFlatten, kDropout and kBatchNorm. A dense
/// layer reads the numbers of its input in PyTorch's order, whatever their shape.
struct ChainLayer {
  Layer::Kind kind{};
  Shape input, output;
  Window window;
  ChainTensor weight, bias;  ///< A layer may lack its bias, and a batch norm both.

  ChainTensor mean, variance;
  double epsilon = 0;
  double momentum = 0;  ///< The share of a batch's statistics that the running ones take.
  bool learns = true;   ///< False if training too normalizes by the running statistics.

  double rate = 0;  ///< Of dropout.
  int stream = 0;   ///< Its draws for a piece of a minibatch are the stream subkey(piece, stream).
};

/// Layers of which each reads only what the one before it gives.
struct Chain {
  std::vector<ChainLayer> layers;
};

}  // namespace starling
