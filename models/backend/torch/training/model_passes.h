#pragma once

#include "models/backend/torch/import/trials.h"
#include "models/backend/torch/runtime/device_examples.h"
#include "models/backend/torch/training/compiled_passes.h"
#include "models/backend/torch/training/function_passes.h"
#include "models/scoring/scores.h"

namespace starling {

/// Gradients and predictions on one split of the data, for weights [models, count]. They are
/// compiled where they can be, and otherwise interpreted, with autograd.
class ModelPasses {
 public:
  ModelPasses(const Runtime& runtime, const Problem& problem, const Split& split);

  using Results = FunctionPasses::Results;

  /// `inputs` are for an objective, and have a row for each model at least. If `loss_scale` is
  /// defined, it is [models, 1], and the passes run in float16.
  Results gradient(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                   const FunctionInputs& inputs, const at::Tensor& loss_scale = {}) const;
  /// As gradient() for one model's weights [1, count], but with a row for each of `singles`, which
  /// have one example each. They share one pass if they can.
  at::Tensor gradient_of_each(const MinibatchPerModel& singles, const at::Tensor& weights,
                              const FunctionInputs& inputs) const {
    return gradient_in_passes(singles, weights.expand({std::ssize(singles.examples), -1}),
                              inputs.of(std::vector<std::size_t>(singles.examples.size())), {},
                              SharedPass::kExamples)
        .gradient;
  }
  /// A model may have no examples.
  std::vector<Predictions> predict(int size, const at::Tensor& weights,
                                   const ExamplesPerModel& examples,
                                   bool flip_labels = false) const;

  /// What the objective of the minibatches' losses gives, as in FunctionPasses::results().
  std::vector<at::Tensor> results(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                                  const FunctionInputs& inputs, bool is_training) const;

  const CompiledPasses& compiled() const { return compiled_; }
  const FunctionPasses& functions() const { return functions_; }
  const DeviceExamples& examples() const { return examples_; }
  /// The models that share a pass. All do, unless the graph mixes examples or there is an
  /// objective, which rules out padding, or the graph gives other numbers under vmap.
  std::vector<std::vector<std::size_t>> passes_for(int size, const ExamplesPerModel& examples,
                                                   const Loss& loss, SharedPass kind) const;
  /// The FLOPs of a gradient on that many examples.
  double flops_of_step(int size, const Loss& loss, std::int64_t examples) const;
  /// For one example of the step that this thread has just taken: the FLOPs that were not on tuned
  /// kernels, and what ran model by model.
  Work shortfall(int size, const Loss& loss, bool scales_loss) const;

 private:
  /// It is found on first use, so that a run tries only the paths that it takes.
  const std::string& fault_under_vmap(int size, SharedPass kind) const;
  Results gradient_in_passes(const MinibatchPerModel& minibatches, const at::Tensor& working,
                             const FunctionInputs& inputs, const at::Tensor& loss_scale,
                             SharedPass kind) const;
  Results gradient_in_one_pass(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                               const FunctionInputs& inputs, const at::Tensor& loss_scale) const;
  at::Tensor gradient_of_task(const MinibatchPerModel& minibatches, const at::Tensor& working,
                              const at::Tensor& loss_scale) const;
  /// See PassOptions::counted_places. It is undefined where all places are computed.
  at::Tensor places_counted(const Layout& layout, const ExamplesPerModel& examples,
                            std::int64_t first, const DeviceExamples::Chunk& chunk) const;
  at::Tensor chunk_gradient(const MinibatchPerModel& minibatches, const at::Tensor& weights,
                            const at::Tensor& loss_scale, const DeviceExamples::Chunk& chunk,
                            const PassOptions& options) const;
  /// What CompiledPasses::evaluate() gives, for any models.
  std::vector<at::Tensor> evaluate(int size, const at::Tensor& weights,
                                   const ExamplesPerModel& examples,
                                   DeviceExamples::Stretch stretch, bool flip_labels) const;
  /// As TaskLosses::records() for all the examples.
  at::Tensor records_of(int size, const at::Tensor& weights, const ExamplesPerModel& examples,
                        bool flip_labels) const;
  /// The same for one model, with sequences of about one length together, which leaves little
  /// padding.
  at::Tensor records_by_length(int size, const at::Tensor& weights,
                               std::span<const ExampleId> examples, bool flip_labels) const;
  std::vector<Predictions> predict_in_one_pass(int size, const at::Tensor& weights,
                                               const ExamplesPerModel& examples,
                                               bool flip_labels) const;

  const Runtime* runtime_;
  const Problem* problem_;
  const Split* split_;
  DeviceExamples examples_;
  GraphRunners runners_;
  FunctionPasses functions_;
  CompiledPasses compiled_;
  mutable std::mutex checking_;
  mutable std::map<std::pair<int, SharedPass>, std::string> faults_;
};

}  // namespace starling
