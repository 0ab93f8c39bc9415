#include "models/torch/classifier.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include "models/cpu/tuned_network.h"
#include "models/torch/scripted_model.h"

namespace starling {

Classifier::Classifier(const Runtime& runtime, const Problem& problem, const Split& split)
    : runtime_(&runtime),
      problem_(&problem),
      split_(&split),
      features_((split.pixels.empty() ? runtime.view(split.numbers) : runtime.view(split.pixels))
                    .view({split.size(), -1})),
      labels_(runtime.upload(split.labels, runtime.integer())) {
  const Normalization& normal = split.normalization;
  if (normal.mean.empty()) return;
  mean_ = runtime.upload(normal.mean, runtime.arithmetic()).unsqueeze(1);
  deviation_ = runtime.upload(normal.deviation, runtime.arithmetic()).unsqueeze(1);
}

std::size_t Classifier::chunk_length(const Layout& layout, const Loss& loss) {
  // Batch statistics and the largest activation are of the whole batch.
  if (layout.has_statistics() || loss.activation_bits > 0) return std::numeric_limits<int>::max();
  constexpr std::int64_t kNumbersAtOnce = 1 << 22;
  return 1 + (kNumbersAtOnce / (layout.activations + layout.input.numbers()));
}

bool Classifier::is_tuned(const Layout& layout) const {
  return runtime_->is_tuned() && TunedNetwork<float>::can_run(layout);
}

bool Classifier::is_tuned(const Lesson& lesson) const {
  const Augmentation& changes = problem_->data->augmentation;
  return is_tuned(problem_->architecture.at(lesson.size)) && !lesson.loss.flip_labels &&
         lesson.loss.activation_bits == 0 && lesson.loss.activation_gain == 1 &&
         !lesson.loss_scale.defined() && changes.crop == 0 && !changes.flip;
}

template <class Body>
auto Classifier::with_tuned(int size, const at::Tensor& weights, const Body& body) const {
  return with_numbers(weights, [&]<class T>(T* numbers) {
    std::unique_lock lock(mutex_);
    std::shared_ptr<void>& network = networks_[{std::this_thread::get_id(), size}];
    lock.unlock();
    if (!network)
      network = std::make_shared<TunedNetwork<T>>(problem_->architecture.at(size), *split_);
    return body(*static_cast<TunedNetwork<T>*>(network.get()), numbers);
  });
}

Classifier::Batch Classifier::gather(const std::vector<std::span<const ExampleId>>& batches,
                                     std::size_t first, std::size_t count,
                                     const TrainingPass* training) const {
  ExampleIds ids;
  for (std::size_t i = first; i < std::min(first + count, batches.front().size()); ++i) {
    for (const std::span<const ExampleId> batch : batches) ids.push_back(batch[i]);
  }
  const at::Tensor rows = runtime_->upload(ids, runtime_->integer()).to(at::kLong);
  const Shape& shape = problem_->data->shape;
  const std::int64_t models = std::ssize(batches);
  at::Tensor features = features_.index_select(0, rows)
                            .to(runtime_->arithmetic())
                            .view({-1, models, shape.channels, shape.height, shape.width});
  if (!split_->pixels.empty()) features.mul_(1.0 / 255);
  if (training != nullptr) features = augment(features, *training);
  if (mean_.defined())
    features.view({-1, mean_.size(0), split_->normalization.run}).sub_(mean_).div_(deviation_);
  return {features, labels_.index_select(0, rows).to(at::kLong).view({-1, models})};
}

at::Tensor Classifier::augment(const at::Tensor& images, const TrainingPass& training) const {
  const auto [crop, flip] = problem_->data->augmentation;
  if (crop == 0 && !flip) return images;
  const std::vector<at::Tensor> draws =
      runtime_->uniform(training.keys, training.stream, 3 * images.size(0))
          .t()
          .reshape({3, images.size(0), images.size(1), 1, 1, 1})
          .unbind();
  const auto places = [&, crop = crop](std::int64_t axis) {
    return at::arange(images.size(axis), training.keys.options())
               .view(axis == 3 ? std::vector<std::int64_t>{-1, 1} : std::vector<std::int64_t>{-1}) +
           (draws[axis - 3] * ((2 * crop) + 1)).to(at::kLong);
  };
  at::Tensor columns = places(4);
  if (flip) columns = at::where(draws[2] < 0.5, columns.flip(4), columns);
  const at::Tensor padded = at::constant_pad_nd(images, {crop, crop, crop, crop});
  const at::Tensor lines =
      padded.gather(3, places(3).expand({-1, -1, images.size(2), -1, padded.size(4)}));
  return lines.gather(4, columns.expand(images.sizes()));
}

at::Tensor Classifier::chunk_gradient(const Lesson& lesson, const at::Tensor& weights,
                                      const Batch& batch, TrainingPass& pass) const {
  const Layout& layout = problem_->architecture.at(lesson.size);
  const at::Tensor labels =
      lesson.loss.flip_labels ? (problem_->data->classes - 1) - batch.labels : batch.labels;
  const auto loss = [&](const at::Tensor& logits) {
    at::Tensor each = at::cross_entropy_loss(logits.flatten(0, 1).to(runtime_->arithmetic()),
                                             labels.view(-1), {}, at::Reduction::None)
                          .view(labels.sizes());
    if (lesson.loss_scale.defined()) each = each * lesson.loss_scale.t();
    return each.sum() / std::ssize(lesson.batches.front());
  };
  const at::Tensor features = batch.features.to(weights.dtype());
  if (layout.script)
    return layout.script->gradient(weights, features, subkey(lesson.keys.front(), pass.stream),
                                   loss);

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

at::Tensor Classifier::gradient(const Lesson& lesson, const at::Tensor& weights) const {
  if (is_tuned(lesson)) {
    at::Tensor result = at::empty_like(weights);
    with_tuned(lesson.size, weights, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
      network.gradient(numbers, lesson.batches.front(), lesson.loss.l2, result.data_ptr<T>());
    });
    return result;
  }
  const Layout& layout = problem_->architecture.at(lesson.size);
  const Augmentation& changes = problem_->data->augmentation;
  TrainingPass pass{.loss = lesson.loss};
  if (layout.has(Layer::Kind::kDropout) || changes.crop > 0 || changes.flip)
    pass.keys = runtime_->upload(lesson.keys, at::kLong);
  const at::Tensor working = lesson.loss_scale.defined() ? weights.to(at::kHalf) : weights;
  const std::size_t chunk = chunk_length(layout, lesson.loss);
  at::Tensor result;
  for (std::size_t first = 0; first < lesson.batches.front().size();
       first += chunk, ++pass.stream) {
    const at::Tensor part =
        chunk_gradient(lesson, working, gather(lesson.batches, first, chunk, &pass), pass)
            .to(runtime_->arithmetic());
    result = result.defined() ? result.add_(part) : part;
  }
  const at::Tensor trained = result.slice(1, 0, layout.trainable);
  if (lesson.loss_scale.defined()) trained.div_(lesson.loss_scale);
  if (lesson.loss.l2 != 0) trained.add_(weights.slice(1, 0, layout.trainable), lesson.loss.l2);
  return result.to(weights.dtype());
}

bool Classifier::try_descend(const Lesson& lesson, const at::Tensor& weights, double lr) const {
  return is_tuned(lesson) &&
         with_tuned(lesson.size, weights, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
           if (lesson.batches.front().size() > network.chunk()) return false;
           network.descend(numbers, lesson.batches.front(), lr, lesson.loss.l2);
           return true;
         });
}

std::vector<Predictions> Classifier::predict(int size, const at::Tensor& weights,
                                             std::span<const ExampleId> examples) const {
  const Layout& layout = problem_->architecture.at(size);
  if (is_tuned(layout)) {
    return {with_tuned(size, weights, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
      return network.predict(numbers, examples);
    })};
  }
  const std::vector batches(weights.size(0), examples);
  const std::size_t chunk =
      chunk_length({.input = layout.input, .activations = layout.activations}, {});
  std::vector<at::Tensor> chunks;
  for (std::size_t first = 0; first < examples.size(); first += chunk) {
    const Batch batch = gather(batches, first, chunk, nullptr);
    const at::Tensor features = batch.features.to(weights.dtype());
    const at::Tensor logits =
        (layout.script ? layout.script->logits(weights, features)
                       : forward(*runtime_, layout, weights, features, nullptr))
            .to(runtime_->arithmetic());
    const at::Tensor losses = at::cross_entropy_loss(logits.flatten(0, 1), batch.labels.view(-1),
                                                     {}, at::Reduction::None);
    chunks.push_back(
        at::stack({logits.argmax(2).to(logits.dtype()), losses.view(batch.labels.sizes())}, 2));
  }
  const std::vector<double> pairs = Runtime::to_host(at::cat(chunks));
  std::vector<Predictions> predictions(batches.size());
  for (std::size_t i = 0; i < pairs.size() / 2; ++i) {
    predictions[i % batches.size()].labels.push_back(static_cast<std::int64_t>(pairs[2 * i]));
    predictions[i % batches.size()].losses.push_back(pairs[(2 * i) + 1]);
  }
  return predictions;
}

}  // namespace starling
