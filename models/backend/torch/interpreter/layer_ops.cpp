#include <ATen/ATen.h>
#include <cmath>
#include "models/backend/torch/interpreter/own_ops.h"
#include "models/backend/torch/training/task_losses.h"
#include "models/training/training.h"

namespace starling {
namespace {

/// vmap has no rule for it as an op, though a tensor knows the sizes that one model sees.
bool own_size(GraphPass& /*pass*/, const GraphNode& /*node*/, torch::jit::Stack& stack) {
  stack = {stack[0].toTensor().size(stack[1].toInt())};
  return true;
}

bool own_linear(GraphPass& pass, const GraphNode& node, torch::jit::Stack& stack) {
  if (const at::Tensor& places = pass.options().counted_places; node.is_head && places.defined())
    stack[0] = stack[0].toTensor().flatten(0, 1).index_select(0, places);
  const auto linear = pass.models() == 1 ? large_linear : linear_of_each;
  at::Tensor result =
      linear(pass, stack[0].toTensor(), stack[1].toTensor(), optional_tensor(stack[2]));
  if (!result.defined()) return false;
  stack = {std::move(result)};
  return true;
}

/// GPT-2 writes its dense layers so.
bool own_addmm(GraphPass& pass, const GraphNode& /*node*/, torch::jit::Stack& stack) {
  if (!stack[3].toScalar().equal(1) || !stack[4].toScalar().equal(1)) return false;
  at::Tensor result =
      large_linear(pass, stack[1].toTensor(), stack[2].toTensor().t(), stack[0].toTensor());
  if (!result.defined()) return false;
  stack = {std::move(result)};
  return true;
}

/// vmap joins the models' tables into one, and then knows only the first model's padding row.
bool own_embedding(GraphPass& pass, const GraphNode& /*node*/, torch::jit::Stack& stack) {
  const at::Tensor table = stack[0].toTensor();
  const at::Tensor tokens = stack[1].toTensor();
  const std::int64_t padding = stack[2].toInt();
  if (!pass.is_per_model(table) || padding < 0) return false;
  const at::Tensor rows = at::embedding(table, tokens, -1, stack[3].toBool());
  stack = {at::where(tokens.eq(padding).unsqueeze(-1), rows.detach(), rows)};
  return true;
}

/// ATen has no derivative for this pure form of copy_.
bool own_copy(GraphPass& /*pass*/, const GraphNode& /*node*/, torch::jit::Stack& stack) {
  stack = {stack[1].toTensor().expand(stack[0].toTensor().sizes()).clone()};
  return true;
}

bool own_task_loss(GraphPass& pass, const GraphNode& /*node*/, torch::jit::Stack& stack) {
  stack = {mean_task_loss(static_cast<TaskKind>(stack[4].toInt()),
                          stack[0].toTensor().to(pass.arithmetic()), stack[1].toTensor(),
                          optional_tensor(stack[2]), stack[3].toDouble())};
  return true;
}

/// Python seeds its generators with the key that this gives it.
bool own_eager(GraphPass& pass, const GraphNode& node, torch::jit::Stack& stack) {
  const PassOptions& options = pass.options();
  const auto step = static_cast<RandomKey>(options.keys.empty() ? 0 : options.keys.front());
  stack.back() = static_cast<std::int64_t>(
      subkey(step, stream_of_node(options.first_piece, node.stream)) >> 1U);
  return false;
}

/// The padding's mask as [rows, models], for a tensor whose first axis has that many rows.
at::Tensor mask_of_rows(const GraphPass& pass, std::int64_t rows) {
  const at::Tensor& mask = pass.options().mask;
  if (!mask.defined() || rows == pass.examples()) return mask;
  if (rows % pass.examples() != 0) return {};
  return mask.unsqueeze(1).expand({-1, rows / pass.examples(), -1}).flatten(0, 1);
}

/// See Loss.
bool own_relu(GraphPass& pass, const GraphNode& /*node*/, torch::jit::Stack& stack) {
  const Loss& loss = pass.options().loss;
  if (loss.activation_gain == 1 && loss.activation_bits == 0) return false;
  at::Tensor x = stack[0].toTensor().relu();
  if (loss.activation_gain != 1) x = x * loss.activation_gain;
  if (loss.activation_bits > 0) {
    const at::Tensor values = x.detach().reshape({x.size(0), -1}).to(pass.arithmetic());
    const at::Tensor mask = mask_of_rows(pass, x.size(0));
    const at::Tensor real =
        mask.defined() ? values * pass.hide_models(mask, 1).unsqueeze(1) : values;
    const at::Tensor top = real.amax({0, 1}, /*keepdim=*/true).clamp_min(1e-30);
    const double gaps = std::ldexp(1.0, loss.activation_bits) - 1;
    const at::Tensor rounded = (values / top * gaps + 0.5).floor() * top / gaps;
    x = x +
        (rounded - values).reshape(x.sizes()).to(x.dtype());  // Gradients pass straight through.
  }
  stack = {x};
  return true;
}

/// Each model is a group of channels here, so that one call normalizes them all.
bool own_batch_norm(GraphPass& pass, const GraphNode& node, torch::jit::Stack& stack) {
  const at::Tensor x = stack[0].toTensor();
  const bool learns = stack[5].toBool();
  const double epsilon = stack[7].toDouble();
  const auto is_per_model = [&](const c10::IValue& argument) {
    return argument.isTensor() && pass.is_per_model(argument.toTensor());
  };
  if (!learns && std::ranges::none_of(stack, is_per_model)) {
    stack[4] = stack[4].toTensor().clamp_min(0);
    return false;
  }
  const std::int64_t channels = pass.models() * x.size(1);
  const auto flat = [&](std::size_t place, double if_absent) {
    return stack[place].isNone() ? at::full({channels}, if_absent, pass.tensor_options())
                                 : pass.show_models(stack[place].toTensor()).reshape(-1);
  };
  // A module that is called twice has moved its statistics by the second call.
  const auto statistic = [&](std::size_t place, const char* name, double if_absent) {
    const auto moved = pass.statistics_gaps.find(node.argument(name).id());
    at::Tensor stored = flat(place, if_absent).detach();
    if (stack[place].isNone() || moved == pass.statistics_gaps.end()) return stored;
    return stored.sub(moved->second.view(-1), kStatisticsRate);
  };
  const at::Tensor mean = statistic(3, "running_mean", 0);
  const at::Tensor variance = statistic(4, "running_var", 1);
  const at::Tensor shown = pass.show_models(x).transpose(0, 1);
  const at::Tensor grouped = shown.reshape({x.size(0), channels, -1, 1});

  NormalizedBatch batch{.mean = mean.clone(), .variance = variance.clamp_min(0)};
  if (const at::Tensor mask = mask_of_rows(pass, x.size(0)); learns && mask.defined()) {
    batch = masked_batch_norm(grouped, mask, flat(1, 1), flat(2, 0), batch.mean, batch.variance,
                              epsilon);
  } else {
    // One value has no variance, so a lone example is normalized as in evaluation.
    batch.values = at::batch_norm(grouped, flat(1, 1), flat(2, 0), batch.mean, batch.variance,
                                  learns && grouped.numel() > channels, /*momentum=*/1, epsilon,
                                  /*cudnn_enabled=*/true);
  }
  if (learns && !stack[3].isNone()) {
    const double gain = stack[6].toDouble() / kStatisticsRate;
    for (const auto& [name, gap] : {std::pair{"running_mean", mean - batch.mean},
                                    {"running_var", variance - batch.variance}}) {
      const at::Tensor entry = (gain == 1 ? gap : gap * gain).view({pass.models(), -1});
      at::Tensor& total = pass.statistics_gaps[node.argument(name).id()];
      total = total.defined() ? total + entry : entry;
    }
  }
  stack = {pass.hide_models(batch.values.reshape(shown.sizes()), 1)};
  return true;
}

}  // namespace

at::Tensor linear_of_each(const GraphPass& pass, const at::Tensor& x, const at::Tensor& weight,
                          const at::Tensor& bias) {
  if (!pass.is_per_model(weight) || weight.dim() != 2) return at::linear(x, weight, bias);
  // With the weights first, their gradient is made in their own layout. Transposing it for every
  // model would take longer than the product.
  const at::Tensor columns = pass.show_models(x.reshape({-1, x.size(-1)})).transpose(1, 2);
  const at::Tensor matrices = pass.show_models(weight);
  const at::Tensor product =
      bias.defined() ? at::baddbmm(pass.show_models(bias).unsqueeze(2), matrices, columns)
                     : at::bmm(matrices, columns);
  Sizes sizes = x.sizes().vec();
  sizes.back() = weight.size(0);
  return pass.hide_models(product.transpose(1, 2)).reshape(sizes);
}

void add_layer_ops(OwnOps& ops) {
  ops.insert({{"starling::task_loss", own_task_loss}, {"starling::eager", own_eager}});
  ops.insert({{"aten::sym_size.int", own_size},
              {"aten::linear", own_linear},
              {"aten::addmm", own_addmm},
              {"aten::embedding", own_embedding},
              {"aten::copy", own_copy},
              {"aten::relu", own_relu},
              {"aten::batch_norm", own_batch_norm}});
}

OwnOp find_own_op(const GraphNode& node) {
  static const OwnOps ops = [] {
    OwnOps all;
    add_layer_ops(all);
    add_random_ops(all);
    add_sequence_ops(all);
    add_traced_ops(all);
    return all;
  }();
  const auto found = ops.find(node.overload.empty() ? node.op : node.op + "." + node.overload);
  return found == ops.end() ? nullptr : found->second;
}

}  // namespace starling
