#include <ATen/ATen.h>
#include <cmath>
#include <numeric>
#include <set>
#include "models/torch/kernels.h"

namespace starling {
namespace {

/// The test examples of some labels, in the data's order.
ExampleIds test_examples(const Problem& problem, const EvaluateOp& op) {
  const Split& test = problem.data->test;
  std::set<Label> wanted;
  for (const Labels& labels : op.label_sets) wanted.insert(labels.begin(), labels.end());
  ExampleIds examples;
  for (const Label label : wanted) {
    int left = problem.test_examples_per_label.value_or(std::numeric_limits<int>::max());
    for (const ExampleId example : op.user < 0 ? test.by_label[label] : test.by_user.at(op.user)) {
      if (test.labels[example] != label) continue;
      if (left-- == 0) break;
      examples.push_back(example);
    }
  }
  std::ranges::sort(examples);
  return examples;
}

std::vector<Outputs> evaluate_kernel(const KernelContext& context, const Calls& calls) {
  const auto op = calls.arguments<EvaluateOp>();
  const Dataset& data = *context.problem->data;
  const at::Tensor weights = calls.rows(0);
  std::vector<std::vector<Scores>> scores(calls.size());
  const auto add = [&](const Classifier& classifier, const Split& split, const ExampleIds& examples,
                       std::span<const Labels> label_sets) {
    Labels truth;
    for (const ExampleId example : examples) truth.push_back(split.labels[example]);
    const auto predictions = examples.empty() ? std::vector<Predictions>(calls.size())
                                              : classifier.predict(op.size, weights, examples);
    for (std::size_t member = 0; member < calls.size(); ++member) {
      for (const Labels& labels : label_sets) {
        const Scores& made =
            scores[member].emplace_back(score(truth, predictions[member], labels, data.classes));
        if (made.examples > 0 && !std::isfinite(made.loss))
          context.divergence->report(calls[member], "its test loss is not finite");
      }
    }
  };
  add(*context.test, data.test, test_examples(*context.problem, op), op.label_sets);
  if (!data.validation.empty()) {
    ExampleIds held_out;
    for (const Label label : op.label_sets.front())
      std::ranges::copy(data.validation[label], std::back_inserter(held_out));
    add(*context.train, data.train, held_out, std::span(op.label_sets).first(1));
  }
  std::vector<Outputs> outputs;
  for (std::vector<Scores>& own : scores) outputs.push_back({std::move(own)});
  return outputs;
}

std::vector<Outputs> one_number(const KernelContext& context, const Calls& calls, double number,
                                const char* if_not_finite) {
  if (!std::isfinite(number)) context.divergence->report(calls[0], if_not_finite);
  return {{std::vector{number}}};
}

std::vector<Outputs> loss_kernel(const KernelContext& context, const Calls& calls) {
  const std::vector<double> losses =
      context.train
          ->predict(calls.arguments<LossOp>().size, calls.rows(0), *calls.input<SharedExamples>(1))
          .front()
          .losses;
  return one_number(
      context, calls,
      std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size()),
      "its validation loss is not finite");
}

std::vector<Outputs> distance_kernel(const KernelContext& context, const Calls& calls) {
  const at::Tensor gap = calls.input(0).to(at::kDouble) - calls.input(1).to(at::kDouble);
  return one_number(context, calls, gap.dot(gap).item<double>(),
                    "its distance from another model is not finite");
}

}  // namespace

void add_evaluation_kernels(std::map<OpCode, Kernel>& table) {
  table[OpCode::kEvaluate] = {
      evaluate_kernel, [](const KernelContext& context, const OpArguments& arguments) {
        const auto op = arguments.as<EvaluateOp>();
        const Layout& layout = context.layout(op.size);
        const std::int64_t examples =
            context.problem->test_examples_per_label
                ? std::int64_t{*context.problem->test_examples_per_label} *
                      context.problem->data->classes
                : context.problem->data->test.size();
        return layout.script
                   ? Batching::Kind{}
                   : kind_holding(op,
                                  layout.count + std::min<std::int64_t>(
                                                     1 << 22, examples * (layout.activations +
                                                                          layout.input.numbers())));
      }};
  table[OpCode::kLoss] = {loss_kernel};
  table[OpCode::kDistance] = {distance_kernel};
  table[OpCode::kExport] = {[](const KernelContext&, const Calls& calls) {
    return std::vector<Outputs>{{Runtime::to_host(calls.input(0))}};
  }};
}

}  // namespace starling
