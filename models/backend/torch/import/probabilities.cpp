#include "models/backend/torch/import/trials.h"

#include <ATen/ATen.h>
#include <ranges>
#include "models/backend/torch/interpreter/graph_runner.h"
#include "models/spec/model_graph.h"

namespace starling {
namespace {

/// Whether an op that can bound its result comes after the last layer with weights.
bool may_be_bounded(const Program& program) {
  static const std::set<std::string> bounding{
      "sigmoid", "special_expit", "hardsigmoid", "softmax",     "_softmax",     "special_softmax",
      "exp",     "div",           "reciprocal",  "clamp",       "clip",         "hardtanh",
      "tanh",    "erf",           "pow",         "true_divide", "special_ndtr", "relu6",
      "eager"};
  std::set<int> in_tail{program.outputs.front()};
  for (const GraphNode& node : std::views::reverse(program.nodes)) {
    const auto is_in_tail = [&](int value) { return in_tail.contains(value); };
    if (std::ranges::none_of(node.values_made(), is_in_tail) ||
        node.argument("weight").is_value() || node.op == "aten::sym_size")
      continue;
    const std::string name = node.op.substr(node.op.find("::") + 2);
    if (bounding.contains(name.substr(0, name.find_last_not_of('_') + 1))) return true;
    for (const int value : node.values_read()) in_tail.insert(value);
  }
  return false;
}

/// Logits may lie between 0 and 1 by chance, but not for weights that are far apart.
std::optional<at::Tensor> outputs_if_within_0_and_1(const Layout& layout, const Dataset& data,
                                                    bool is_training) {
  const GraphRunner runner(layout, at::TensorOptions(at::kFloat));
  const std::vector<at::Tensor> inputs = trial_inputs(*layout.graph, data);
  std::optional<at::Tensor> first;
  for (const auto& [gain, shift] : {std::pair{1, 0}, {-1, 0}, {4, 0}, {1, 1}, {1, -2}}) {
    const at::Tensor weights = trial_weights(layout);
    weights.narrow(1, 0, layout.trainable).mul_(gain).add_(shift);
    const PassOptions options{.is_training = is_training};
    const at::Tensor outputs =
        runner.outputs(weights, first_examples(inputs, kTrialExamples), options).front()[0];
    if (outputs.lt(0).logical_or(outputs.gt(1 + 1e-5)).any().item<bool>()) return std::nullopt;
    if (!first) first = outputs;
  }
  return first;
}

int append(Program& program, const char* op, const char* overload, int input, const char* name = "",
           Operand other = {}) {
  GraphNode node{.op = op,
                 .overload = overload,
                 .arguments = {{"self", Operand::value(input)}},
                 .results = {Operand::value(program.add_value())}};
  if (other.kind != Operand::Kind::kNone) node.arguments[name] = std::move(other);
  return program.nodes.emplace_back(std::move(node)).results.front().id();
}

int logarithm(Program& program, int probabilities) {
  const int positive =
      append(program, "aten::clamp_min", "", probabilities, "min", Operand::real(1e-30));
  return append(program, "aten::log", "", positive);
}

int log_odds(Program& program, int probabilities) {
  const int rest =
      append(program, "aten::rsub", "Scalar", probabilities, "other", Operand::real(1));
  const Operand against = Operand::value(logarithm(program, rest));
  return append(program, "aten::sub", "Tensor", logarithm(program, probabilities), "other",
                against);
}

}  // namespace

void turn_probabilities_into_logits(Layout& layout, const Dataset& data) {
  if (data.task == TaskKind::kRegression || data.task == TaskKind::kCustom) return;
  ModelGraph graph = *layout.graph;
  for (Program* program : {&graph.training, &graph.evaluation}) {
    if (!may_be_bounded(*program)) continue;
    const auto outputs = outputs_if_within_0_and_1(layout, data, program == &graph.training);
    if (!outputs || outputs->numel() % kTrialExamples != 0) continue;
    int& output = program->outputs.front();
    if (data.task == TaskKind::kMultiLabel || outputs->numel() == kTrialExamples) {
      output = log_odds(*program, output);
      program->ending = "sigmoid";
      continue;
    }
    const at::Tensor rows = data.task == TaskKind::kNextToken
                                ? outputs->flatten(0, -2)
                                : outputs->reshape({kTrialExamples, -1});
    if ((rows.sum(1) - 1).abs().gt(0.02).any().item<bool>()) {
      throw std::invalid_argument(
          "its outputs always lie between 0 and 1, as after a sigmoid, but do not add up to 1 over "
          "the classes. Return logits, or use task: multi-label for labels that are independent");
    }
    output = logarithm(*program, output);
    program->ending = "softmax";
  }
  layout.graph = std::make_shared<const ModelGraph>(std::move(graph));
}

}  // namespace starling
