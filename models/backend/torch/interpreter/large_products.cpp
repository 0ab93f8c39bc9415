#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/custom_function.h>

#include "models/backend/torch/interpreter/own_ops.h"

namespace starling {
namespace {

/// Empty if this LibTorch has no oneDNN.
const std::optional<c10::OperatorHandle>& onednn_linear() {
  static const auto op = c10::Dispatcher::singleton().findSchema({"mkldnn::_linear_pointwise", ""});
  return op;
}

/// x weightᵀ + bias, of matrices that are contiguous or transposed.
struct OneDnnLinear : torch::autograd::Function<OneDnnLinear> {
  using Context = torch::autograd::AutogradContext;
  using Tensors = torch::autograd::variable_list;

  static at::Tensor forward(Context* context, const at::Tensor& x, const at::Tensor& weight,
                            const std::optional<at::Tensor>& bias) {
    // Each is needed only for the gradient of the other.
    context->save_for_backward(
        {weight.requires_grad() ? x : at::Tensor(), x.requires_grad() ? weight : at::Tensor()});
    context->saved_data["has_bias"] = bias.has_value();
    torch::jit::Stack stack{x, weight, bias, "none", c10::List<std::optional<at::Scalar>>(), ""};
    onednn_linear().value().callBoxed(stack);
    return stack.front().toTensor();
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    const Tensors saved = context->get_saved_variables();
    const at::Tensor& x = saved[0];
    const at::Tensor& weight = saved[1];
    const at::Tensor error = upstream.front().contiguous();
    const std::optional<at::Tensor> none;
    Tensors gradients(3);
    if (weight.defined()) gradients[0] = apply(error, weight.t(), none);
    if (x.defined()) gradients[1] = apply(error.t(), x.t(), none);
    if (context->saved_data["has_bias"].toBool() && context->needs_input_grad(2))
      gradients[2] = error.sum(0);
    return gradients;
  }
};

}  // namespace

at::Tensor large_linear(const GraphPass& pass, const at::Tensor& x, const at::Tensor& weight,
                        const at::Tensor& bias) {
  // Below this many multiply-adds, setting a product up costs more than oneDNN gains.
  constexpr std::int64_t kSmallest = 1 << 23;
  const auto is_plain = [](const at::Tensor& each) {
    return each.is_cpu() && each.scalar_type() == at::kFloat && !each.is_sparse();
  };
  if (!pass.options().is_tuned || pass.recorder() != nullptr || !onednn_linear() || !is_plain(x) ||
      !is_plain(weight) || weight.dim() != 2 || x.dim() == 0 || x.size(-1) != weight.size(1) ||
      x.numel() * weight.size(0) < kSmallest ||
      !(weight.is_contiguous() || weight.t().is_contiguous()) ||
      (bias.defined() && (!is_plain(bias) || bias.sizes() != weight.sizes().slice(0, 1))))
    return {};
  Sizes sizes = x.sizes().vec();
  sizes.back() = weight.size(0);
  return OneDnnLinear::apply(x.reshape({-1, x.size(-1)}).contiguous(), weight,
                             bias.defined() ? std::optional(bias.contiguous()) : std::nullopt)
      .view(sizes);
}

}  // namespace starling
