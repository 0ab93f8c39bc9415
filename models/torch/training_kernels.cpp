#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "models/torch/kernels.h"

namespace starling {
namespace {

/// Takes optimizer steps, in place, for an op whose inputs are (weights, something, [state]).
class Learner {
 public:
  Learner(const OpCall& call, const ApplyOp& op)
      : rule_(op.rule), steps_(op.steps_before), weights_(writable_input(call, 0)) {
    if (call.inputs.size() > 2) {
      state_ = writable_input(call, 2);
    } else if (rule_.state_vectors() > 0) {
      state_ = at::zeros({rule_.state_vectors(), weights_.numel()}, weights_.options());
    }
  }

  const at::Tensor& weights() const { return weights_; }

  void step(at::Tensor gradient) {
    ++steps_;
    if (rule_.clip_norm > 0) {  // As torch.nn.utils.clip_grad_norm_.
      gradient = gradient.mul(
          gradient.norm().add_(1e-6).reciprocal_().mul_(rule_.clip_norm).clamp_max_(1));
    }
    switch (rule_.kind) {
      case UpdateRule::Kind::kSgd:
        sgd(gradient);
        break;
      case UpdateRule::Kind::kAdam:
        adam(gradient);
        break;
    }
  }

  Outputs finish(const KernelContext& context) const {
    context.require_finite(weights_, "weights");
    return state_.defined() ? Outputs{weights_, state_} : Outputs{weights_};
  }

 private:
  /// v = μ v + g;  w -= lr v
  void sgd(const at::Tensor& gradient) {
    weights_.add_(state_.defined() ? state_[0].mul_(rule_.momentum).add_(gradient) : gradient,
                  -rule_.lr);
  }

  /// m and v are running means of g and g²;  w -= lr m̂ / (√v̂ + ε), where hats undo their bias.
  void adam(const at::Tensor& gradient) {
    const auto steps = static_cast<double>(steps_);
    const at::Tensor mean = state_[0].lerp_(gradient, 1 - rule_.momentum);
    const at::Tensor square =
        state_[1].mul_(rule_.square_decay).addcmul_(gradient, gradient, 1 - rule_.square_decay);
    const at::Tensor denominator =
        square.sqrt().div_(std::sqrt(1 - std::pow(rule_.square_decay, steps))).add_(rule_.epsilon);
    weights_.addcdiv_(mean, denominator, -rule_.lr / (1 - std::pow(rule_.momentum, steps)));
  }

  UpdateRule rule_;
  std::int64_t steps_;
  at::Tensor weights_;
  at::Tensor state_;
};

Outputs initialize(const KernelContext& context, OpCall& call) {
  const int size = call.arguments->as<InitializeOp>().size;
  const Problem& problem = *context.problem;
  return {context.runtime->from_host(initial_weights(problem.architecture.at(size), problem.init,
                                                     random_key(problem.seed, "weights", size)))};
}

using SharedExamples = std::shared_ptr<const ExampleIds>;

Outputs shard(const KernelContext& context, OpCall& call) {
  const DeviceId device = call.arguments->as<ShardOp>().device;
  return {std::make_shared<const ExampleIds>(context.problem->examples_of(device))};
}

/// The one training loop.
Outputs train(const KernelContext& context, OpCall& call) {
  const auto [gradients, updates] = call.arguments->as<TrainOp>();
  Learner learner(call, updates);
  BatchReader batches(*input<SharedExamples>(call, 1), gradients.batches);
  for (std::int64_t step = 0; step < gradients.batches.count; ++step) {
    const std::span<const ExampleId> batch = batches.at(step);
    if (updates.rule.is_plain_sgd() &&
        context.train->try_descend(gradients.objective, learner.weights(), batch,
                                   updates.rule.lr)) {
      continue;
    }
    learner.step(context.train->gradient(gradients.objective, learner.weights(), batch));
  }
  return learner.finish(context);
}

Outputs gradient(const KernelContext& context, OpCall& call) {
  const auto op = call.arguments->as<GradientOp>();
  BatchReader batches(*input<SharedExamples>(call, 1), op.batches);
  const at::Tensor result = context.train->gradient(op.objective, input(call, 0), batches.at(0));
  context.require_finite(result, "gradient");
  return {result};
}

Outputs apply(const KernelContext& context, OpCall& call) {
  Learner learner(call, call.arguments->as<ApplyOp>());
  learner.step(input(call, 1));
  return learner.finish(context);
}

Outputs evaluate(const KernelContext& context, OpCall& call) {
  const auto op = call.arguments->as<EvaluateOp>();
  const Dataset& data = *context.problem->data;
  std::set<Label> wanted;
  for (const Labels& labels : op.label_sets) wanted.insert(labels.begin(), labels.end());
  ExampleIds examples;
  for (const Label label : wanted) {
    const ExampleIds& all = data.test.by_label[label];
    const auto count = std::min<std::int64_t>(
        std::ssize(all), context.problem->test_examples_per_label.value_or(std::ssize(all)));
    examples.insert(examples.end(), all.begin(), all.begin() + count);
  }
  std::ranges::sort(examples);
  Labels truth;
  for (const ExampleId example : examples) truth.push_back(data.test.labels[example]);

  const Predictions predictions = context.test->predict(op.size, input(call, 0), examples);
  std::vector<Scores> scores;
  for (const Labels& labels : op.label_sets) {
    scores.push_back(score(truth, predictions, labels, data.classes));
    if (!std::isfinite(scores.back().loss)) throw Diverged("its test loss is not finite");
  }
  return {scores};
}

}  // namespace

void add_training_kernels(KernelTable& table) {
  table[OpCode::kInitialize] = initialize;
  table[OpCode::kShard] = shard;
  table[OpCode::kTrain] = train;
  table[OpCode::kGradient] = gradient;
  table[OpCode::kApply] = apply;
  table[OpCode::kEvaluate] = evaluate;
}

}  // namespace starling
