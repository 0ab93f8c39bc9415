#include <ATen/ATen.h>
#include <cmath>
#include <numbers>
#include "models/backend/torch/interpreter/own_ops.h"

namespace starling {
namespace {

using Stack = torch::jit::Stack;

/// Of an op whose arguments are the input, the rate, and whether the model is training.
double rate_in(const Stack& stack) {
  return stack[2].isNone() || stack[2].toBool() ? stack[1].toDouble() : 0;
}

bool own_dropout(GraphPass& pass, const GraphNode& node, Stack& stack) {
  const at::Tensor x = stack[0].toTensor();
  stack = {pass.drop(x, rate_in(stack), node.stream, x.sizes())};
  return true;
}

bool own_native_dropout(GraphPass& pass, const GraphNode& node, Stack& stack) {
  const at::Tensor x = stack[0].toTensor();
  const double rate = rate_in(stack);
  stack = {pass.drop(x, rate, node.stream, x.sizes()), pass.kept(rate, node.stream, x.sizes())};
  return true;
}

/// It drops whole channels.
bool own_feature_dropout(GraphPass& pass, const GraphNode& node, Stack& stack) {
  const at::Tensor x = stack[0].toTensor();
  Sizes sizes = x.sizes().vec();
  std::fill(sizes.begin() + 2, sizes.end(), 1);
  stack = {pass.drop(x, rate_in(stack), node.stream, sizes)};
  return true;
}

/// Klambauer et al., Self-normalizing neural networks, 2017: dropped units take SELU's lowest
/// value, and then the mean and the variance are restored.
bool own_alpha_dropout(GraphPass& pass, const GraphNode& node, Stack& stack) {
  constexpr double kLowest = -1.7580993408473766;
  const at::Tensor x = stack[0].toTensor();
  const double rate = rate_in(stack);
  if (rate == 0 || rate == 1) return own_dropout(pass, node, stack);
  const double gain = 1 / std::sqrt(((kLowest * kLowest * rate) + 1) * (1 - rate));
  stack = {(at::where(pass.kept(rate, node.stream, x.sizes()), x, kLowest) - kLowest * rate) *
           gain};
  return true;
}

/// The first argument gives the sizes, or is a tensor that has them.
at::Tensor uniform_like(GraphPass& pass, const GraphNode& node, const Stack& stack) {
  return pass.uniform(node.stream, stack[0].isTensor() ? stack[0].toTensor().sizes().vec()
                                                       : stack[0].toIntVector());
}

/// By the inverse of the distribution function, at the middle of each draw's interval.
at::Tensor normal_like(GraphPass& pass, const GraphNode& node, const Stack& stack) {
  return (uniform_like(pass, node, stack) * 2 - (1 - 0x1p-24)).erfinv() * std::numbers::sqrt2;
}

bool own_rand(GraphPass& pass, const GraphNode& node, Stack& stack) {
  stack = {uniform_like(pass, node, stack)};
  return true;
}

bool own_randn(GraphPass& pass, const GraphNode& node, Stack& stack) {
  stack = {normal_like(pass, node, stack)};
  return true;
}

bool own_uniform(GraphPass& pass, const GraphNode& node, Stack& stack) {
  const double low = stack[1].toDouble();
  stack = {uniform_like(pass, node, stack) * (stack[2].toDouble() - low) + low};
  return true;
}

bool own_normal(GraphPass& pass, const GraphNode& node, Stack& stack) {
  stack = {normal_like(pass, node, stack) * stack[2].toDouble() + stack[1].toDouble()};
  return true;
}

bool own_bernoulli(GraphPass& pass, const GraphNode& node, Stack& stack) {
  const at::Tensor like = stack[0].toTensor();
  const at::Tensor draws = uniform_like(pass, node, stack);
  if (pass.options().has_fixed_draws) draws.zero_();
  const at::Tensor hits = stack[1].isDouble()
                              ? draws.lt(stack[1].toDouble())
                              : draws.lt(stack[1].isTensor() ? stack[1].toTensor() : like);
  stack = {hits.to(like.dtype())};
  return true;
}

}  // namespace

void add_random_ops(OwnOps& ops) {
  ops.insert({{"aten::dropout", own_dropout},
              {"aten::native_dropout", own_native_dropout},
              {"aten::feature_dropout", own_feature_dropout},
              {"aten::alpha_dropout", own_alpha_dropout},
              {"aten::rand", own_rand},
              {"aten::rand_like", own_rand},
              {"aten::randn", own_randn},
              {"aten::randn_like", own_randn},
              {"aten::uniform", own_uniform},
              {"aten::normal_functional", own_normal},
              {"aten::bernoulli", own_bernoulli},
              {"aten::bernoulli.p", own_bernoulli},
              {"aten::bernoulli.Tensor", own_bernoulli}});
}

}  // namespace starling
