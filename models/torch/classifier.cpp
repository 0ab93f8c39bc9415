#include "models/torch/classifier.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <atomic>
#include "models/cpu/tuned_network.h"
#include "models/torch/per_model.h"
#include "models/torch/scripted_model.h"

namespace starling {
namespace {

template <class T>
struct LastNetwork {
  std::uint64_t classifier = 0;
  int size = 0;
  TunedNetwork<T>* network = nullptr;
};
template <class T>
thread_local LastNetwork<T> last_network;

}  // namespace

Classifier::Classifier(const Runtime& runtime, const Problem& problem, const Split& split)
    : runtime_(&runtime),
      problem_(&problem),
      split_(&split),
      examples_(runtime, *problem.data, split) {
  static std::atomic<std::uint64_t> last_serial;
  serial_ = ++last_serial;
}

std::optional<Work::Obstacle> Classifier::obstacle(int size, const Loss& loss,
                                                   bool scales_loss) const {
  if (!runtime_->is_tuned()) return runtime_->obstacle();
  const Layout& layout = problem_->architecture.at(size);
  const Augmentation& changes = problem_->data->augmentation;
  if (layout.script) return {{"model", "a TorchScript module runs on LibTorch"}};
  if (!TunedNetwork<float>::can_run(layout)) {
    return {{"model",
             "the tuned kernels take only convolutions with ReLU and pooling, and then dense "
             "layers with ReLU"}};
  }
  if (changes.crop > 0 || changes.flip)
    return {{"data.augment", "the tuned kernels read the examples as they are stored"}};
  if (loss.flip_labels) return {{"faults", "the tuned kernels read the labels as they are stored"}};
  if (loss.activation_bits > 0 || loss.activation_gain != 1)
    return {{"strategy", "the tuned kernels neither round nor scale activations"}};
  if (scales_loss) return {{"train.optimizer", "the tuned kernels have no float16 passes"}};
  return std::nullopt;
}

template <class Body>
auto Classifier::with_tuned(int size, const at::Tensor& weights, const Body& body) const {
  return with_numbers(weights, [&]<class T>(T* numbers) {
    // A thread mostly needs the one that it used last, and finds that without the lock.
    auto& [serial, last_size, last] = last_network<T>;
    if (serial != serial_ || last_size != size) {
      std::unique_lock lock(mutex_);
      std::shared_ptr<void>& network = networks_[{std::this_thread::get_id(), size}];
      lock.unlock();
      if (!network)
        network = std::make_shared<TunedNetwork<T>>(problem_->architecture.at(size), *split_);
      last_network<T> = {serial_, size, static_cast<TunedNetwork<T>*>(network.get())};
    }
    return body(*last, numbers);
  });
}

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
  if (!obstacle(minibatches, loss_scale.defined())) {
    at::Tensor result = at::empty_like(weights);
    with_tuned(minibatches.size, weights, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
      network.gradient(numbers, minibatches.examples.front(), minibatches.losses.front().l2,
                       result.data_ptr<T>());
    });
    return result;
  }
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

bool Classifier::try_descend(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                             double lr) const {
  return try_descend({minibatches.size, minibatches.losses.front()},
                     {&weights, minibatches.examples.front()}, lr, weights, {});
}

bool Classifier::try_descend(const GradientOp& op, const Step& step, double lr,
                             const at::Tensor& out, const Step& next) const {
  return !obstacle(op.size, op.loss, false) &&
         with_tuned(op.size, out, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
           if (step.examples.size() > network.chunk()) return false;
           if (next.weights != nullptr && next.weights->numel() == out.numel())
             network.look_ahead_to(next.weights->const_data_ptr<T>(), next.examples);
           network.descend(step.weights->const_data_ptr<T>(), step.examples, lr, op.loss.l2,
                           numbers);
           return true;
         });
}

std::vector<Predictions> Classifier::predict(int size, const at::Tensor& weights,
                                             const ExamplesPerModel& examples,
                                             bool flip_labels) const {
  std::vector<Predictions> predictions(examples.size());
  const auto length = static_cast<std::int64_t>(longest(examples));
  if (length == 0) return predictions;
  const Layout& layout = problem_->architecture.at(size);
  if (runtime_->is_tuned() && TunedNetwork<float>::can_run(layout) && !flip_labels) {
    return {with_tuned(size, weights, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
      return network.predict(numbers, examples.front());
    })};
  }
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
