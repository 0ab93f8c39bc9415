#include "models/torch/tuned_passes.h"

#include <ATen/ATen.h>
#include <atomic>
#include "models/cpu/tuned_network.h"

namespace starling {
namespace {

template <class T>
struct LastNetwork {
  std::uint64_t owner = 0;
  int size = 0;
  TunedNetwork<T>* network = nullptr;
};
template <class T>
thread_local LastNetwork<T> last_network;

}  // namespace

TunedPasses::TunedPasses(const Runtime& runtime, const Problem& problem, const Split& split)
    : runtime_(&runtime), problem_(&problem), split_(&split) {
  static std::atomic<std::uint64_t> last_serial;
  serial_ = ++last_serial;
}

std::optional<Work::Obstacle> TunedPasses::obstacle(int size, const Loss& loss,
                                                    bool scales_loss) const {
  if (!runtime_->is_tuned()) return runtime_->obstacle();
  const Layout& layout = problem_->architecture.at(size);
  const Augmentation& changes = problem_->data->augmentation;
  if (problem_->data->task != TaskKind::kClassification)
    return {{"task", "the tuned kernels compute only the cross-entropy of one label"}};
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
auto TunedPasses::with_tuned(int size, const at::Tensor& weights, const Body& body) const {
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

at::Tensor TunedPasses::gradient(const MinibatchPerModel& minibatches,
                                 const at::Tensor& weights) const {
  at::Tensor result = at::empty_like(weights);
  with_tuned(minibatches.size, weights, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
    network.gradient(numbers, minibatches.examples.front(), minibatches.losses.front().l2,
                     result.data_ptr<T>());
  });
  return result;
}

bool TunedPasses::try_descend(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                              double lr) const {
  return try_descend({minibatches.size, minibatches.losses.front()},
                     {&weights, minibatches.examples.front()}, lr, weights, {});
}

bool TunedPasses::try_descend(const GradientOp& op, const Step& step, double lr,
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

std::optional<Predictions> TunedPasses::try_predict(int size, const at::Tensor& weights,
                                                    std::span<const ExampleId> examples,
                                                    bool flip_labels) const {
  if (obstacle(size, {.flip_labels = flip_labels}, false)) return std::nullopt;
  return with_tuned(size, weights, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
    return network.predict(numbers, examples);
  });
}

}  // namespace starling
