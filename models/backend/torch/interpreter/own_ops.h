#pragma once

#include <string>
#include "models/backend/torch/interpreter/graph_pass.h"

// Starling computes some ATen ops itself: those that draw random numbers, since the draws must come
// from its keyed streams, and those that keep statistics or that vmap handles badly.

namespace starling {

/// It replaces the arguments, which are in the order of the op's schema, by the results. It may
/// also return false and leave them, and then ATen is called.
using OwnOp = bool (*)(GraphPass& pass, const GraphNode& node, torch::jit::Stack& stack);
/// By name, and after a dot by overload, if there is one.
using OwnOps = std::map<std::string, OwnOp>;

/// Null if the node is left to ATen.
OwnOp find_own_op(const GraphNode& node);

void add_layer_ops(OwnOps& ops);
void add_random_ops(OwnOps& ops);
void add_sequence_ops(OwnOps& ops);
void add_traced_ops(OwnOps& ops);

/// Undefined for None.
inline at::Tensor optional_tensor(const c10::IValue& argument) {
  return argument.isNone() ? at::Tensor() : argument.toTensor();
}

/// As at::linear, on oneDNN, which on some CPUs is twice as fast as LibTorch's matrix library. It
/// is undefined unless the product is large, in float32, and of one model on a CPU.
at::Tensor large_linear(const GraphPass& pass, const at::Tensor& x, const at::Tensor& weight,
                        const at::Tensor& bias);
/// As at::linear, but faster where each model has its own weight.
at::Tensor linear_of_each(const GraphPass& pass, const at::Tensor& x, const at::Tensor& weight,
                          const at::Tensor& bias);

}  // namespace starling
