#include "models/backend/torch/training/tuned_passes.h"

#include <ATen/ATen.h>
#include <atomic>
#include "models/backend/cpu/tuned_network.h"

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

std::optional<Work::Obstacle> TunedPasses::obstacle(const Loss& loss, bool scales_loss) const {
  if (runtime_->obstacle()) return runtime_->obstacle();
  if (loss.activation_bits > 0 || loss.activation_gain != 1)
    return {{"strategy", "the tuned kernels neither round nor scale activations"}};
  if (problem_->data->redraw) return {{"eager", problem_->data->redraw->why}};
  if (!loss.only_labels.empty() && !loss.objective)
    return {{"strategy", "the tuned kernels do not mask logits"}};
  if (scales_loss) return {{"train.optimizer", "the tuned kernels have no float16 passes"}};
  return std::nullopt;
}

bool TunedPasses::runs_whole(int size, const Loss& loss, bool scales_loss) const {
  return !loss.objective && !obstacle(loss, scales_loss) &&
         TunedNetwork<float>::can_run(problem_->architecture.at(size), *problem_->data);
}

Minibatch TunedPasses::minibatch(int size, const Loss& loss, std::span<const ExampleId> examples,
                                 std::int64_t key) const {
  return {examples,
          loss.l2,
          loss.flip_labels,
          {key, examples_in_a_piece(problem_->architecture.at(size), loss)}};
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
        network = std::make_shared<TunedNetwork<T>>(problem_->architecture.at(size),
                                                    *problem_->data, *split_);
      last_network<T> = {serial_, size, static_cast<TunedNetwork<T>*>(network.get())};
    }
    return body(*last, numbers);
  });
}

at::Tensor TunedPasses::gradient(const MinibatchPerModel& minibatches,
                                 const at::Tensor& weights) const {
  at::Tensor result = at::empty_like(weights);
  const Minibatch batch = minibatch(minibatches.size, minibatches.losses[0],
                                    minibatches.examples[0], minibatches.keys[0]);
  with_tuned(minibatches.size, weights, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
    network.gradient(numbers, batch, result.data_ptr<T>());
  });
  return result;
}

Predictions TunedPasses::predict(int size, const at::Tensor& weights,
                                 std::span<const ExampleId> examples, bool flip_labels) const {
  return with_tuned(size, weights, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
    return network.predict(numbers, examples, flip_labels);
  });
}

bool TunedPasses::try_step(const MinibatchPerModel& minibatches, Stepper& stepper) const {
  if (!stepper.may_skip_the_gradient() ||
      !runs_whole(minibatches.size, minibatches.losses[0], false))
    return false;
  const Minibatch batch = minibatch(minibatches.size, minibatches.losses[0],
                                    minibatches.examples[0], minibatches.keys[0]);
  return with_tuned(minibatches.size, stepper.weights(),
                    [&]<class T>(TunedNetwork<T>& network, T* numbers) {
                      if (!network.steps_at_once(batch.examples.size())) return false;
                      const Update<T> update = stepper.next_update<T>();
                      if (update.kind == Update<T>::Kind::kSgd && update.offset == nullptr) {
                        network.descend(numbers, batch, stepper.lr(0), numbers, update.rounding);
                      } else {
                        network.step(batch, update);
                      }
                      stepper.count_step();
                      return true;
                    });
}

bool TunedPasses::try_descend(const GradientOp& op, const Step& step, double lr,
                              const at::Tensor& out, const Step& next) const {
  return runs_whole(op.size, op.loss, false) &&
         with_tuned(op.size, out, [&]<class T>(TunedNetwork<T>& network, T* numbers) {
           if (!network.steps_at_once(step.examples.size())) return false;
           if (next.weights != nullptr && next.weights->numel() == out.numel())
             network.look_ahead_to(next.weights->const_data_ptr<T>(), next.examples);
           network.descend(step.weights->const_data_ptr<T>(),
                           minibatch(op.size, op.loss, step.examples, key_of_step(op.batches, 0)),
                           lr, numbers);
           return true;
         });
}

}  // namespace starling
