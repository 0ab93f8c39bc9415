#include <ATen/ATen.h>

#include "models/backend/torch/interpreter/own_ops.h"

// ATen writes these ops in ways that look at their numbers, or that cost a copy. While a pass is
// traced, they are written in other ops.

namespace starling {
namespace {

bool traced_max_pool1d(GraphPass& pass, const GraphNode& /*node*/, torch::jit::Stack& stack) {
  if (pass.recorder() == nullptr) return false;
  stack = {std::get<0>(at::max_pool1d_with_indices(stack[0].toTensor(), stack[1].toIntVector(),
                                                   stack[2].toIntVector(), stack[3].toIntVector(),
                                                   stack[4].toIntVector(), stack[5].toBool()))};
  return true;
}

bool traced_one_hot(GraphPass& pass, const GraphNode& /*node*/, torch::jit::Stack& stack) {
  const std::int64_t classes = stack[1].toInt();
  if (pass.recorder() == nullptr || classes < 0) return false;
  const at::Tensor labels = stack[0].toTensor();
  compiler::check_indices(pass.recorder()->read(labels), {classes});
  stack = {labels.unsqueeze(-1).eq(at::arange(classes, pass.tensor_options())).to(at::kLong)};
  return true;
}

bool traced_instance_norm(GraphPass& pass, const GraphNode& /*node*/, torch::jit::Stack& stack) {
  if (pass.recorder() == nullptr || !stack[5].toBool()) return false;
  const at::Tensor x = stack[0].toTensor();
  const std::int64_t channels = x.size(1);
  stack = {std::get<0>(at::native_group_norm(
      x, optional_tensor(stack[1]), optional_tensor(stack[2]), x.size(0), channels,
      x.numel() / x.size(0) / channels, channels, stack[7].toDouble()))};
  return true;
}

/// Bags of one length are a plain embedding, whose update touches only the rows that were used.
bool traced_embedding_bag(GraphPass& pass, const GraphNode& /*node*/, torch::jit::Stack& stack) {
  const at::Tensor tokens = stack[1].toTensor();
  const at::Tensor offsets = stack[2].toTensor();
  const bool averages = stack[4].toInt() == 1;
  const bool is_plain = !stack[3].toBool() && stack[4].toInt() <= 1 && stack[6].isNone() &&
                        !stack[7].toBool() && (stack.size() < 9 || stack[8].isNone());
  if (pass.recorder() == nullptr || !is_plain || pass.recorder()->is_hollow(offsets)) return false;
  const std::int64_t bags = offsets.numel();
  if (bags == 0 || tokens.numel() % bags != 0 ||
      !offsets.equal(at::arange(bags, offsets.options()) * (tokens.numel() / bags)))
    return false;
  const at::Tensor rows = at::embedding(stack[0].toTensor(), tokens.reshape({bags, -1}));
  stack = {averages ? rows.mean(1) : rows.sum(1)};
  return true;
}

}  // namespace

void add_traced_ops(OwnOps& ops) {
  ops.insert({{"aten::max_pool1d", traced_max_pool1d},
              {"aten::one_hot", traced_one_hot},
              {"aten::instance_norm", traced_instance_norm},
              {"aten::embedding_bag", traced_embedding_bag},
              {"aten::embedding_bag.padding_idx", traced_embedding_bag}});
}

}  // namespace starling
