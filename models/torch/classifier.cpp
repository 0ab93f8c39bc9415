#include "models/torch/classifier.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include "models/torch/per_model.h"
#include "models/torch/scripted_model.h"

namespace starling {

Classifier::Classifier(const Runtime& runtime, const Problem& problem, const Split& split)
    : runtime_(&runtime),
      problem_(&problem),
      examples_(runtime, *problem.data, split),
      tuned_(runtime, problem, split) {}

at::Tensor Classifier::chunk_gradient(const MinibatchPerModel& minibatches,
                                      const at::Tensor& weights, const at::Tensor& loss_scale,
                                      const DeviceExamples::Chunk& chunk,
                                      TrainingPass& pass) const {
  const Layout& layout = problem_->architecture.at(minibatches.size);
  const PerModel lengths(*runtime_, weights.size(0), [&](std::int64_t model) {
    return static_cast<double>(minibatches.examples[model].size());
  });
  const auto loss = [&](const at::Tensor& logits) {
    at::Tensor each = at::cross_entropy_loss(logits.flatten(0, 1).to(runtime_->arithmetic()),
                                             chunk.labels.view(-1), {}, at::Reduction::None)
                          .view(chunk.labels.sizes());
    if (chunk.mask.defined()) each = each * chunk.mask;
    if (loss_scale.defined()) each = each * loss_scale.t();
    return lengths.divide(each.t().sum(1, /*keepdim=*/true)).sum();
  };
  const at::Tensor features = chunk.features.to(weights.dtype());
  if (layout.script) {
    return layout.script->gradient(weights, features,
                                   subkey(minibatches.keys.front(), pass.first_piece), loss);
  }

  const at::Tensor leaf = weights.detach().requires_grad_();
  at::Tensor result;
  {
    const c10::AutoGradMode recording(true);
    result =
        torch::autograd::grad({loss(forward(*runtime_, layout, leaf, features, &pass))}, {leaf})
            .front();
  }
  if (layout.has_statistics())
    result.slice(1, layout.trainable).copy_(at::cat(pass.statistics_gaps, 1));
  return result;
}

at::Tensor Classifier::gradient(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                                const at::Tensor& loss_scale) const {
  if (!tuned_.obstacle(minibatches.size, minibatches.losses.front(), loss_scale.defined()))
    return tuned_.gradient(minibatches, weights);
  const Layout& layout = problem_->architecture.at(minibatches.size);
  TrainingPass pass{.loss = minibatches.losses.front()};
  pass.piece_length = examples_in_a_piece(layout, pass.loss);
  if (layout.has(Layer::Kind::kDropout)) pass.keys = runtime_->upload(minibatches.keys, at::kLong);
  const at::Tensor working = loss_scale.defined() ? weights.to(at::kHalf) : weights;
  const auto length = static_cast<std::int64_t>(longest(minibatches.examples));
  const std::int64_t count =
      runtime_->pass_sizes().training_chunk(layout, pass.loss, weights.size(0));
  at::Tensor result;
  for (std::int64_t first = 0; first < length; first += count) {
    const auto chunk = examples_.for_training(minibatches, {first, count}, pass.piece_length);
    pass.first_piece = first / pass.piece_length;
    pass.mask = chunk.mask;
    const at::Tensor part =
        chunk_gradient(minibatches, working, loss_scale, chunk, pass).to(runtime_->arithmetic());
    result = result.defined() ? result.add_(part) : part;
  }
  const at::Tensor trained = result.slice(1, 0, layout.trainable);
  if (loss_scale.defined()) trained.div_(loss_scale);
  const PerModel l2(*runtime_, weights.size(0),
                    [&](std::int64_t model) { return minibatches.losses[model].l2; });
  if (!l2.is_zero()) l2.add_times(trained, weights.slice(1, 0, layout.trainable));
  return result.to(weights.dtype());
}

std::vector<Predictions> Classifier::predict(int size, const at::Tensor& weights,
                                             const ExamplesPerModel& examples,
                                             bool flip_labels) const {
  std::vector<Predictions> predictions(examples.size());
  const auto length = static_cast<std::int64_t>(longest(examples));
  if (length == 0) return predictions;
  const Layout& layout = problem_->architecture.at(size);
  if (auto made = tuned_.try_predict(size, weights, examples.front(), flip_labels))
    return {std::move(*made)};
  const std::int64_t count = runtime_->pass_sizes().evaluation_chunk(layout, weights.size(0));
  std::vector<at::Tensor> chunks;
  for (std::int64_t first = 0; first < length; first += count) {
    const DeviceExamples::Chunk chunk = examples_.for_evaluation(examples, {first, count});
    const at::Tensor features = chunk.features.to(weights.dtype());
    const at::Tensor logits =
        (layout.script ? layout.script->logits(weights, features)
                       : forward(*runtime_, layout, weights, features, nullptr))
            .to(runtime_->arithmetic());
    const at::Tensor labels =
        flip_labels ? (problem_->data->classes - 1) - chunk.labels : chunk.labels;
    const at::Tensor losses =
        at::cross_entropy_loss(logits.flatten(0, 1), labels.reshape(-1), {}, at::Reduction::None);
    chunks.push_back(
        at::stack({logits.argmax(2).to(logits.dtype()), losses.view(chunk.labels.sizes())}, 2));
  }
  const std::vector<double> pairs = Runtime::to_host(at::cat(chunks));
  for (std::size_t model = 0; model < examples.size(); ++model) {
    for (std::size_t i = 0; i < examples[model].size(); ++i) {
      const double* pair = &pairs[2 * ((i * examples.size()) + model)];
      predictions[model].labels.push_back(static_cast<std::int64_t>(pair[0]));
      predictions[model].losses.push_back(pair[1]);
    }
  }
  return predictions;
}

}  // namespace starling
