#include "devices/testing/three_numbers.h"

#include <numeric>

#include "sim/io/strings.h"

namespace starling {
namespace {

using Doubles = std::vector<double>;

Doubles plus_times(Doubles sum, double factor, const Doubles& other) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += factor * other.at(i);
  return sum;
}

double squared_gap(const Doubles& a, const Doubles& b) {
  const Doubles gap = plus_times(a, -1, b);
  return std::inner_product(gap.begin(), gap.end(), gap.begin(), 0.0);
}

Doubles gradient_at(const Doubles& weights, const Doubles& target, const Loss& loss) {
  return plus_times(plus_times(weights, -1, target), loss.l2, weights);
}

double rate_of(const ApplyOp& op, std::int64_t step) {
  if (!op.rule.is_plain_sgd()) throw std::invalid_argument("a FakeHost trains only by plain SGD");
  return op.rule.lr * op.rule.schedule.at(op.steps_before + step);
}

Doubles trained(const TrainOp& op, const std::vector<Doubles>& inputs) {
  if (op.hook != OpCode{}) throw std::invalid_argument("a FakeHost cannot run a Correction's hook");
  Doubles weights = inputs[0];
  for (std::int64_t step = 0; step < op.gradients.batches.count; ++step) {
    Doubles gradient = gradient_at(weights, inputs[1], op.gradients.loss);
    if (op.has_offset) gradient = plus_times(gradient, 1, inputs[2]);
    weights = plus_times(weights, -rate_of(op.updates, step), gradient);
  }
  return weights;
}

Doubles transmitted(const TransmitOp& op, Doubles numbers) {
  if (op.encoding.codec != Codec::kFloat64) throw std::invalid_argument("a FakeHost has no codecs");
  const Layout layout = ThreeNumbers::layout();
  for (const int place : op.left_out.blocks)
    std::fill_n(numbers.begin() + layout.blocks[place].offset, layout.blocks[place].count(), 0);
  return numbers;
}

Doubles result_of(OpCode code, const OpArguments& arguments, std::vector<Doubles> inputs) {
  if (code == ReplaceOp::kOp.code) {
    for (const auto& [offset, count] : arguments.as<ReplaceOp>().stretches)
      std::copy_n(inputs[1].begin() + offset, count, inputs[0].begin() + offset);
    return inputs[0];
  }
  switch (code) {
    case InitializeOp::kOp.code:
      return arguments.as<ThreeNumbers::LiteralOp>().numbers;
    case ExportOp::kOp.code:
      return inputs[0];
    case CombineOp::kOp.code: {
      Doubles sum(inputs[0].size());
      const Doubles coefficients = arguments.as<CombineOp>().coefficients;
      for (std::size_t i = 0; i < inputs.size(); ++i)
        sum = plus_times(sum, coefficients[i], inputs[i]);
      return sum;
    }
    case GradientOp::kOp.code:
      return gradient_at(inputs[0], inputs[1], arguments.as<GradientOp>().loss);
    case ApplyOp::kOp.code:
      return plus_times(inputs[0], -rate_of(arguments.as<ApplyOp>(), 0), inputs[1]);
    case TrainOp::kOp.code:
      return trained(arguments.as<TrainOp>(), inputs);
    case TransmitOp::kOp.code:
      return transmitted(arguments.as<TransmitOp>(), inputs[0]);
    case LossOp::kOp.code:
      return {squared_gap(inputs[0], inputs[1]) / 2};
    case DistanceOp::kOp.code:
      return {squared_gap(inputs[0], inputs[1])};
    default:
      throw std::invalid_argument(text("a FakeHost cannot compute the op {}", name_of(code)));
  }
}

}  // namespace

Layout ThreeNumbers::layout() {
  return {.blocks = {{.name = "first.weight", .shape = {2}, .rows = 2},
                     {.name = "last.weight", .shape = {1}, .offset = 2}},
          .count = 3,
          .trainable = 3,
          .forward_flops = 1,
          .gradient_flops = 2};
}

std::vector<std::any> ThreeNumbers::run(OpCall& call) const {
  std::vector<Doubles> inputs;
  for (const OpCall::Input& input : call.inputs)
    inputs.push_back(std::any_cast<Doubles>(input.data));
  return {result_of(call.code, *call.arguments, std::move(inputs))};
}

}  // namespace starling
