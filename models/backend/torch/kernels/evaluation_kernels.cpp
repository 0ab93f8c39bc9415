#include <ATen/ATen.h>
#include <cmath>
#include <numeric>
#include <ranges>
#include "models/backend/torch/kernels/kernels.h"

namespace starling {
namespace {

/// A group's false positives may have any label, so with groups all labels are predicted.
Labels labels_to_predict(const Dataset& data, const EvaluateOp& op) {
  if (op.label_sets.size() == 1) return op.label_sets.front();
  Labels all(data.classes);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

/// Only the goal is validated, and not beside a user's own test.
std::span<const Labels> validated_sets(const EvaluateOp& op) {
  return std::span(op.label_sets).first(op.user < 0 ? 1 : 0);
}

std::vector<Outputs> evaluate_kernel(const KernelContext& context, const Calls& calls) {
  const std::vector<EvaluateOp> ops = calls.all_arguments<EvaluateOp>();
  const Dataset& data = *context.problem->data;
  const at::Tensor weights = calls.rows(0);
  std::vector<std::vector<Scores>> scores(calls.size());
  const auto add = [&](const ModelPasses& passes, const Split& split, const auto& examples_of,
                       const auto& sets_of) {
    std::map<OpArguments, ExampleIds> found;
    ExamplesPerModel examples;
    for (std::size_t member = 0; member < calls.size(); ++member) {
      const auto [own, is_new] = found.try_emplace(*calls[member].arguments);
      if (is_new) own->second = examples_of(ops[member]);
      examples.emplace_back(own->second);
    }
    const auto predictions = passes.predict(ops.front().size, weights, examples);
    for (std::size_t member = 0; member < calls.size(); ++member) {
      for (const Labels& labels : sets_of(ops[member])) {
        const bool is_goal = &labels == ops[member].label_sets.data();
        const Scores& made = scores[member].emplace_back(
            score(data, split, examples[member], predictions[member], labels,
                  is_goal ? OtherLabels::kAbsent : OtherLabels::kNegatives));
        if (made.examples > 0 && !std::isfinite(made.loss))
          context.divergence->report(calls[member], "its test loss is not finite");
      }
    }
  };
  const auto test_examples = [&](const EvaluateOp& op) {
    return context.test_sample->examples(labels_to_predict(data, op), op.user);
  };
  const auto held_out_examples = [&](const EvaluateOp& op) {
    ExampleIds examples;
    for (const Label label : validated_sets(op) | std::views::join)
      std::ranges::copy(data.validation[label], std::back_inserter(examples));
    return examples;
  };
  add(*context.test, data.test, test_examples,
      [](const EvaluateOp& op) { return std::span(op.label_sets); });
  if (!data.validation.empty()) add(*context.train, data.train, held_out_examples, validated_sets);
  std::vector<Outputs> outputs;
  for (std::vector<Scores>& own : scores) outputs.push_back({std::move(own)});
  return outputs;
}

std::vector<Outputs> one_number_each(const KernelContext& context, const Calls& calls,
                                     const std::vector<double>& numbers,
                                     const char* if_not_finite) {
  std::vector<Outputs> outputs;
  for (std::size_t member = 0; member < calls.size(); ++member) {
    if (!std::isfinite(numbers[member])) context.divergence->report(calls[member], if_not_finite);
    outputs.push_back({std::vector{numbers[member]}});
  }
  return outputs;
}

/// Each call's second input.
ExamplesPerModel given_examples(const Calls& calls) {
  ExamplesPerModel examples;
  for (std::size_t member = 0; member < calls.size(); ++member)
    examples.emplace_back(calls.input<SharedExamples>(1, member)->ids);
  return examples;
}

std::vector<Outputs> score_kernel(const KernelContext& context, const Calls& calls) {
  const Dataset& data = *context.problem->data;
  const ExamplesPerModel examples = given_examples(calls);
  const std::vector<Predictions> predictions =
      context.train->predict(calls.arguments<ScoreOp>().size, calls.rows(0), examples);
  Labels all(data.classes);
  std::iota(all.begin(), all.end(), 0);
  std::vector<Outputs> outputs;
  for (std::size_t member = 0; member < calls.size(); ++member) {
    const Scores scores =
        score(data, data.train, examples[member], predictions[member], all, OtherLabels::kAbsent);
    if (scores.examples > 0 && !std::isfinite(scores.loss))
      context.divergence->report(calls[member], "the loss on its held-out examples is not finite");
    outputs.push_back({std::vector{scores}});
  }
  return outputs;
}

/// Examples without any target have no loss, and that is 0 here.
double mean_loss_of(const Predictions& made, bool is_root_mean_square) {
  double sum = 0;
  double weight = 0;
  for (std::size_t row = 0; row < made.losses.size(); ++row) {
    if (made.weight(row) == 0) continue;
    sum += made.weight(row) * made.losses[row] * (is_root_mean_square ? made.losses[row] : 1);
    weight += made.weight(row);
  }
  if (weight == 0 && !made.losses.empty()) return 0;
  return is_root_mean_square ? std::sqrt(sum / weight) : sum / weight;
}

std::vector<Outputs> loss_kernel(const KernelContext& context, const Calls& calls) {
  const ExamplesPerModel examples = given_examples(calls);
  const auto op = calls.arguments<LossOp>();
  std::vector<double> means;
  for (const Predictions& own :
       context.train->predict(op.size, calls.rows(0), examples, op.flip_labels)) {
    means.push_back(mean_loss_of(own, op.is_root_mean_square));
  }
  return one_number_each(context, calls, means, "its validation loss is not finite");
}

std::vector<Outputs> distance_kernel(const KernelContext& context, const Calls& calls) {
  const at::Tensor gaps = trained_part(context, calls.rows(0)).to(at::kDouble) -
                          trained_part(context, calls.rows(1)).to(at::kDouble);
  const at::Tensor squares = calls.size() == 1 ? gaps[0].dot(gaps[0]) : gaps.square_().sum(1);
  return one_number_each(context, calls, Runtime::to_host(squares),
                         "its distance from another model is not finite");
}

std::vector<Outputs> export_kernel(const KernelContext& /*context*/, const Calls& calls) {
  return {{Runtime::to_host(calls.input(0))}};
}

Batching::Kind scoring_kind(const KernelContext& context, int size, std::int64_t length) {
  return {OpArguments::of(size),
          context.runtime->pass_sizes().most_evaluated(context.layout(size), length),
          Batching::Priority::kReadOut, length};
}

Batching::Kind distance_kind(const KernelContext& context, const Op& op) {
  const auto count = op.inputs.front()->bytes /
                     static_cast<std::int64_t>(context.runtime->options().dtype().itemsize());
  Batching::Kind kind = context.kind_holding(count, 8 * count);
  kind.priority = Batching::Priority::kReadOut;
  return kind;
}

}  // namespace

void add_evaluation_kernels(std::map<OpCode, Kernel>& table) {
  table[EvaluateOp::kOp.code] = {
      evaluate_kernel, [](const KernelContext& context, const Op& given) {
        const auto op = given.arguments.as<EvaluateOp>();
        const Labels labels = labels_to_predict(*context.problem->data, op);
        return scoring_kind(context, op.size, context.test_sample->most_examples(labels, op.user));
      }};
  table[LossOp::kOp.code] = {
      loss_kernel, [](const KernelContext& context, const Op& given) {
        const auto op = given.arguments.as<LossOp>();
        Batching::Kind kind = scoring_kind(context, op.size, op.examples);
        kind.key = OpArguments::of(LossOp{op.size, 0, op.flip_labels, op.is_root_mean_square});
        return kind;
      }};
  table[ScoreOp::kOp.code] = {score_kernel, [](const KernelContext& context, const Op& given) {
                                const auto op = given.arguments.as<ScoreOp>();
                                return scoring_kind(context, op.size, op.examples);
                              }};
  table[DistanceOp::kOp.code] = {distance_kernel, distance_kind};
  table[ExportOp::kOp.code] = {export_kernel};
}

}  // namespace starling
