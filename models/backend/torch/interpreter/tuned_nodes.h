#pragma once

#include <ATen/core/Tensor.h>
#include <memory>
#include <span>
#include "models/backend/torch/interpreter/graph_pass.h"
#include "models/program/chain.h"

namespace starling {

/// A chain within a graph, which runs on the tuned kernels as one node of autograd. It holds the
/// chain's activations until the backward pass, so it serves one pass at a time.
class TunedNodes {
 public:
  struct Numbers {
    at::Tensor weights;
    std::span<const void* const> frozen;  ///< By value of the graph.
    /// The chain adds the gradient of its own tensors to this, without autograd. It is undefined
    /// in evaluation.
    at::Tensor gradient;
    /// A leaf that autograd must be asked about, so that it does not skip the chain.
    at::Tensor anchor;
  };

  static std::unique_ptr<TunedNodes> make(const Chain& chain, at::ScalarType type);
  virtual ~TunedNodes() = default;

  /// Gives a row for each example. `numbers` and `options` must last until the backward pass.
  virtual at::Tensor run(const at::Tensor& input, const Numbers& numbers,
                         const PassOptions& options) = 0;
  /// Gives the error of the input, if that is needed.
  virtual at::Tensor backward(const at::Tensor& error) = 0;
};

}  // namespace starling
