#include "models/backend/common/pass_size.h"

#include "models/ops/ops.h"

namespace starling {
namespace {

double flops_of_gradients(const GradientOp& op, const Architecture& model) {
  const Layout& layout = model.at(op.size);
  // Each step also reads and writes all the weights, which is most of a step on few examples.
  constexpr double kFlopsToStepAWeight = 16;
  return (static_cast<double>(op.batches.examples_seen(op.examples)) *
          static_cast<double>(layout.gradient_flops)) +
         (kFlopsToStepAWeight * static_cast<double>(op.batches.count * layout.count));
}

double examples_in(const EvaluateOp& op, const Problem& problem) {
  const Dataset& data = *problem.data;
  const auto all = static_cast<double>(data.test.size());
  if (op.user >= 0) return all / static_cast<double>(data.users.size());
  if (problem.test_examples) return std::min<double>(all, *problem.test_examples);
  if (!problem.test_examples_per_label) return all;
  return std::min(all, 1.0 * *problem.test_examples_per_label * data.classes);
}

double flops_of(const Op& op, const Problem& problem) {
  const Architecture& model = problem.architecture;
  const auto forward = [&](int size, auto examples) {
    return static_cast<double>(examples) * static_cast<double>(model.at(size).forward_flops);
  };
  if (op.code == TrainOp::kOp.code)
    return flops_of_gradients(op.arguments.as<TrainOp>().gradients, model);
  if (op.code == GradientOp::kOp.code)
    return flops_of_gradients(op.arguments.as<GradientOp>(), model);
  if (op.code == EagerFitOp::kOp.code)
    return flops_of_gradients(op.arguments.as<EagerFitOp>().steps, model);
  if (op.code == ForwardOp::kOp.code) {
    const GradientOp pass = op.arguments.as<ForwardOp>().pass;
    return forward(pass.size, pass.batches.examples_seen(pass.examples));
  }
  if (op.code == protection::ClippedGradientsOp::kOp.code) {
    const auto clipped = op.arguments.as<protection::ClippedGradientsOp>();
    return clipped.share * static_cast<double>(clipped.end - clipped.first) *
           static_cast<double>(model.at(clipped.size).gradient_flops);
  }
  if (op.code == EvaluateOp::kOp.code) {
    const auto evaluation = op.arguments.as<EvaluateOp>();
    return forward(evaluation.size, examples_in(evaluation, problem));
  }
  if (op.code == ScoreOp::kOp.code) {
    const auto score = op.arguments.as<ScoreOp>();
    return forward(score.size, score.examples);
  }
  if (op.code == LossOp::kOp.code) {
    const auto loss = op.arguments.as<LossOp>();
    return forward(loss.size, loss.examples);
  }
  return 0;
}

}  // namespace

double guess_seconds(const Op& op, const Problem& problem) {
  constexpr double kSecondsToStart = 2e-6;
  constexpr double kFlopsPerSecond = 5e10;
  constexpr double kBytesPerSecond = 1e10;
  double bytes = 0;
  for (const Slots* slots : {&op.inputs, &op.outputs}) {
    for (const auto& slot : *slots) bytes += static_cast<double>(slot->bytes);
  }
  return kSecondsToStart + (flops_of(op, problem) / kFlopsPerSecond) + (bytes / kBytesPerSecond);
}

}  // namespace starling
