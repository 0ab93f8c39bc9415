#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>
#include <string>

#include "models/spec/model_graph.h"

namespace starling {

/// Nothing if LibTorch has no such op.
std::optional<c10::OperatorHandle> find_op(const GraphNode& node);
/// The type with this number in PyTorch's export schema. Any floating one is `working`.
at::ScalarType scalar_type_of(std::int64_t number, at::ScalarType working);

/// A node, ready to be called on tensors of one device and floating type.
class AtenCall {
 public:
  /// The node must outlive it.
  AtenCall(const GraphNode& node, const at::TensorOptions& options);

  /// In the order of the op's schema, with its defaults.
  torch::jit::Stack arguments(const std::vector<c10::IValue>& values) const;
  /// Replaces the arguments by the results.
  void call(torch::jit::Stack& stack) const;

 private:
  c10::IValue convert(const Operand& operand, const c10::Type& type,
                      const std::vector<c10::IValue>& values) const;
  c10::IValue convert_list(const Operand& list, const c10::Type& element,
                           const std::vector<c10::IValue>& values) const;

  const GraphNode* node_;
  at::TensorOptions options_;
  std::optional<c10::OperatorHandle> op_;  ///< Empty for arithmetic on sizes.
  torch::jit::Stack literals_;
  std::vector<std::pair<std::size_t, const Operand*>> computed_;  ///< By place in the stack.
};

// A graph with a dynamic batch computes sizes from it with Python's operators, such as size::mul.

bool is_size_arithmetic(const std::string& op);
c10::IValue compute_size(const std::string& op, const torch::jit::Stack& arguments);

}  // namespace starling
