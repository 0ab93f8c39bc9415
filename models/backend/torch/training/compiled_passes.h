#pragma once

#include <mutex>
#include <thread>

#include "models/backend/torch/training/pass_store.h"
#include "models/backend/torch/training/stepper.h"

namespace starling {

/// Gradients, steps and predictions of one model at a time, on one split of the data, by passes
/// that are compiled once for each shape. Weights are in Runtime::training_type().
///
/// A call gives nothing if its pass cannot be compiled. That follows from the shape alone, so that
/// a result never depends on which call came first.
class CompiledPasses {
 public:
  using Tensors = std::vector<at::Tensor>;

  /// All that it is given must outlive it.
  CompiledPasses(const Runtime& runtime, const Problem& problem, const Split& split,
                 const DeviceExamples& examples, const GraphRunners& runners,
                 const FunctionPasses& functions);
  ~CompiledPasses();

  /// The setting that keeps passes from being compiled, if one does.
  std::optional<Work::Obstacle> obstacle(bool scales_loss) const;
  /// The shares of this thread's last training pass that were left to LibTorch, of its `flops`.
  std::map<Work::Obstacle, double> left_to_the_library(double flops) const;

  /// As ModelPasses::gradient().
  std::optional<FunctionPasses::Results> gradient(const MinibatchPerModel& minibatches,
                                                  const at::Tensor& weights,
                                                  const FunctionInputs& inputs) const;
  /// Takes the stepper's next step without forming the gradient, and gives an objective's further
  /// results. It also declines an optimizer that needs the whole gradient, or a large minibatch.
  std::optional<Tensors> step(const MinibatchPerModel& minibatches, Stepper& stepper,
                              const FunctionInputs& inputs) const;

  /// One model's weights, flat, and the examples of its next step.
  struct Step {
    const at::Tensor* weights = nullptr;
    std::span<const ExampleId> examples;
  };
  /// The same for one of many small steps of plain SGD, where each costs little more than finding
  /// its data. `out` may be the step's weights. `next` is what this thread will step after it, if
  /// known.
  bool try_descend(const TrainOp& op, const Step& step, const at::Tensor& out,
                   const Step& next) const;

  /// The sum of the gradients of single examples, each cut down to a norm of `limit`. Each has a
  /// key.
  std::optional<at::Tensor> clipped_sum(int size, const Loss& loss, const at::Tensor& weights,
                                        const FunctionInputs& inputs,
                                        std::span<const ExampleId> examples,
                                        std::span<const std::int64_t> keys, double limit) const;

  /// A chunk's TaskLosses::records() or, if the graph has stages, the outputs of the first.
  std::optional<Tensors> evaluate(int size, const at::Tensor& weights,
                                  std::span<const ExampleId> examples,
                                  DeviceExamples::Stretch chunk, bool flip_labels) const;
  /// As FunctionPasses::results().
  std::optional<Tensors> results(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                                 const FunctionInputs& inputs, bool is_training) const;

 private:
  struct OfThread;
  struct Prepared;

  OfThread& of_this_thread() const;
  /// Null if it has an obstacle. It is valid until the thread next asks.
  const Prepared* prepare(PassShape::Kind kind, int size, const Loss& loss,
                          const FunctionInputs& inputs, std::span<const ExampleId> examples,
                          bool is_training = true) const;
  /// How many examples of a minibatch go through the layers at a time.
  std::int64_t chunk_of(int size, const Loss& loss, std::int64_t examples) const;
  /// What the gradient of the summed losses is multiplied by.
  double share_of(const Loss& loss, std::span<const ExampleId> examples,
                  const TracedPass& pass) const;
  bool learns_nothing_from(std::span<const ExampleId> examples) const;

  const Runtime* runtime_;
  const Problem* problem_;
  const Split* split_;
  const DeviceExamples* examples_;
  const FunctionPasses* functions_;
  PassTracer tracer_;
  std::shared_ptr<PassStore> of_the_task_;
  mutable PassStore of_objectives_;  ///< Their functions may not outlive the run.
  std::uint64_t serial_;             ///< No other instance has had it.
  mutable std::mutex mutex_;
  mutable std::map<std::thread::id, std::unique_ptr<OfThread>> threads_;
};

}  // namespace starling
