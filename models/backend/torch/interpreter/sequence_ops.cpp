#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <cmath>
#include "models/backend/torch/interpreter/own_ops.h"

namespace starling {
namespace {

/// softmax(scale q kᵀ + mask) v, as in torch.nn.functional.scaled_dot_product_attention.
bool own_attention(GraphPass& pass, const GraphNode& node, torch::jit::Stack& stack) {
  const double rate = stack[4].toDouble();
  if (rate == 0 && pass.may_fuse()) return false;
  const at::Tensor query = stack[0].toTensor();
  const at::Tensor mask = optional_tensor(stack[3]);
  const auto for_each_head = [&](const at::Tensor& shared) {
    if (!stack[7].toBool() || shared.size(-3) == query.size(-3)) return shared;
    return shared.repeat_interleave(query.size(-3) / shared.size(-3), -3);
  };
  const double scale =
      stack[6].isNone() ? 1 / std::sqrt(static_cast<double>(query.size(-1))) : stack[6].toDouble();
  at::Tensor scores =
      at::matmul(query * scale, for_each_head(stack[1].toTensor()).transpose(-2, -1));
  if (stack[5].toBool())
    scores = scores +
             at::full({scores.size(-2), scores.size(-1)}, -INFINITY, pass.tensor_options()).triu(1);
  at::Tensor sees_nothing;
  if (mask.defined()) {
    const at::Tensor bias =
        mask.is_floating_point() ? mask : mask.to(scores.dtype()).log();  // 0 or minus infinity.
    sees_nothing = bias.eq(-INFINITY).all(-1, /*keepdim=*/true);
    scores = scores + bias.masked_fill(sees_nothing, 0);
  }
  const at::Tensor shares = pass.drop(scores.softmax(-1), rate, node.stream, scores.sizes());
  const at::Tensor result = at::matmul(shares, for_each_head(stack[2].toTensor()));
  stack = {mask.defined() ? result.masked_fill(sees_nothing, 0) : result};
  return true;
}

/// One direction of one layer of torch.nn.LSTM, GRU or RNN, on inputs [examples, steps, features].
class Recurrence {
 public:
  Recurrence(const GraphPass& pass, const std::string& op, at::TensorList parameters,
             bool has_biases)
      : pass_(&pass), op_(&op), parameters_(parameters), has_biases_(has_biases) {}

  /// The state is the hidden one and, for an LSTM, the cell's. It is left as after the last step.
  at::Tensor run(const at::Tensor& x, std::vector<at::Tensor>& state) const {
    const bool projects = parameters_.size() % 2 == 1;
    if (*op_ == "aten::lstm" && pass_->may_fuse() && !projects) {
      const auto [outputs, hidden, cell] =
          at::lstm(x, {state[0].unsqueeze(0), state[1].unsqueeze(0)}, parameters_, has_biases_, 1,
                   0, c10::GradMode::is_enabled(), /*bidirectional=*/false, /*batch_first=*/true);
      state = {hidden.squeeze(0), cell.squeeze(0)};
      return outputs;
    }
    // Only a GRU treats its two biases differently. Otherwise one sum serves all the steps.
    at::Tensor input_bias = has_biases_ ? parameters_[2] : at::Tensor();
    at::Tensor hidden_bias = has_biases_ ? parameters_[3] : at::Tensor();
    if (has_biases_ && *op_ != "aten::gru")
      input_bias = input_bias + std::exchange(hidden_bias, {});
    std::vector<at::Tensor> outputs;
    for (const at::Tensor& from_input :
         linear_of_each(*pass_, x, parameters_[0], input_bias).unbind(1)) {
      advance(from_input, linear_of_each(*pass_, state[0], parameters_[1], hidden_bias), state);
      if (projects) state[0] = linear_of_each(*pass_, state[0], parameters_.back(), {});
      outputs.push_back(state[0]);
    }
    return at::stack(outputs, 1);
  }

 private:
  void advance(const at::Tensor& from_input, const at::Tensor& from_hidden,
               std::vector<at::Tensor>& state) const {
    if (*op_ == "aten::lstm") {
      const std::vector<at::Tensor> gates = (from_input + from_hidden).chunk(4, 1);
      state[1] = (gates[1].sigmoid() * state[1]) + (gates[0].sigmoid() * gates[2].tanh());
      state[0] = gates[3].sigmoid() * state[1].tanh();
    } else if (*op_ == "aten::gru") {
      const std::vector<at::Tensor> input = from_input.chunk(3, 1);
      const std::vector<at::Tensor> hidden = from_hidden.chunk(3, 1);
      const at::Tensor fresh = (input[2] + ((input[0] + hidden[0]).sigmoid() * hidden[2])).tanh();
      state[0] = fresh + ((input[1] + hidden[1]).sigmoid() * (state[0] - fresh));
    } else {
      const at::Tensor sums = from_input + from_hidden;
      state[0] = *op_ == "aten::rnn_tanh" ? sums.tanh() : sums.relu();
    }
  }

  const GraphPass* pass_;
  const std::string* op_;
  at::TensorList parameters_;
  bool has_biases_;
};

bool own_recurrent_layers(GraphPass& pass, const GraphNode& node, torch::jit::Stack& stack) {
  const std::vector<at::Tensor> starts =
      stack[1].isTensor() ? std::vector{stack[1].toTensor()} : stack[1].toTensorVector();
  const std::vector<at::Tensor> parameters = stack[2].toTensorVector();
  const std::int64_t layers = stack[4].toInt();
  const double rate = stack[6].toBool() ? stack[5].toDouble() : 0;
  const std::int64_t directions = stack[7].toBool() ? 2 : 1;
  const bool is_batch_first = stack[8].toBool();
  const std::size_t each = parameters.size() / (layers * directions);

  at::Tensor x = is_batch_first ? stack[0].toTensor() : stack[0].toTensor().transpose(0, 1);
  std::vector<std::vector<at::Tensor>> ends(starts.size());
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0) x = pass.drop(x, rate, node.stream + (layer << 32U), x.sizes());
    std::vector<at::Tensor> outputs;
    for (std::int64_t direction = 0; direction < directions; ++direction) {
      const std::int64_t place = (layer * directions) + direction;
      std::vector<at::Tensor> state;
      for (const at::Tensor& start : starts) state.push_back(start[place]);
      const Recurrence recurrence(
          pass, node.op, at::TensorList(parameters).slice(place * each, each), stack[3].toBool());
      outputs.push_back(direction == 0 ? recurrence.run(x, state)
                                       : recurrence.run(x.flip(1), state).flip(1));
      for (std::size_t i = 0; i < state.size(); ++i) ends[i].push_back(state[i]);
    }
    x = directions == 1 ? outputs.front() : at::cat(outputs, 2);
  }
  stack = {is_batch_first ? x : x.transpose(0, 1)};
  for (const std::vector<at::Tensor>& states : ends) stack.emplace_back(at::stack(states));
  return true;
}

}  // namespace

void add_sequence_ops(OwnOps& ops) {
  ops["aten::scaled_dot_product_attention"] = own_attention;
  for (const char* op : {"lstm", "gru", "rnn_tanh", "rnn_relu"})
    ops[std::string("aten::") + op + ".input"] = own_recurrent_layers;
}

}  // namespace starling
