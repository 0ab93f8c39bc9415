#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <unordered_map>
#include <vector>

#include "models/backend/common/minibatches.h"
#include "models/backend/torch/interpreter/program_runner.h"
#include "models/backend/torch/runtime/device_examples.h"

namespace starling {

/// What some calls give a function besides a model and a batch. Each tensor has a row for each
/// call.
struct FunctionInputs {
  /// Those of some of the calls, which may be named more than once.
  FunctionInputs of(const std::vector<std::size_t>& calls) const;
  FunctionInputs first(std::int64_t count) const {
    std::vector<std::size_t> calls(count);
    std::iota(calls.begin(), calls.end(), 0);
    return of(calls);
  }

  std::vector<at::Tensor> frozen;
  std::vector<at::Tensor> given;  ///< By input of the linked program. The batch's are undefined.
  /// For each call, where each of its examples stands. They are there only if the function asks.
  std::vector<std::shared_ptr<const std::unordered_map<ExampleId, std::int64_t>>> places;
};

/// Runs functions, with the graphs of their models written into them.
class FunctionPasses {
 public:
  struct Results {
    at::Tensor gradient;
    /// What the function gives, less any loss, and then the gradients of its inputs that want one.
    /// Each is flat, with a row for each model.
    std::vector<at::Tensor> others;
  };

  FunctionPasses(const Runtime& runtime, const Problem& problem, const DeviceExamples& examples)
      : runtime_(&runtime), problem_(&problem), examples_(&examples) {}

  const LinkedFunction& linked(const Objective& objective, bool is_training) const {
    return *prepared(objective, is_training).linked;
  }
  /// The tensors of one pass, which is of the objective of `loss`.
  struct Pass {
    int size = 0;
    const Loss* loss = nullptr;
    DeviceExamples::Chunk batch;  ///< Its tensors are undefined if there are no examples.
    at::Tensor weights;
    at::Tensor places;  ///< As [examples, models], if the function asks.
    std::vector<std::int64_t> keys;
  };
  /// The minibatches must be of one length, and outlive it. A function without models takes
  /// minibatches without examples.
  Pass pass_on(const MinibatchPerModel& minibatches, const at::Tensor& weights,
               const FunctionInputs& inputs, bool is_training) const;

  /// It is without l2. See ModelPasses::gradient for `loss_scale`.
  Results gradient(const Pass& pass, const FunctionInputs& inputs,
                   const at::Tensor& loss_scale) const;
  /// The same without a gradient.
  std::vector<at::Tensor> results(const Pass& pass, const FunctionInputs& inputs,
                                  bool is_training) const;
  /// It counts its calls, for a check that is too slow for every step.
  bool is_among_first_uses(const Objective& objective) const;
  const Interpreter& interpreter(const Loss& loss, at::ScalarType type) const {
    return runner(loss, true, type).interpreter();
  }

 private:
  struct Prepared {
    std::unique_ptr<const LinkedFunction> linked;
    std::map<at::ScalarType, ProgramRunner> runners;
    std::int64_t uses = 0;
  };

  Prepared& prepared(const Objective& objective, bool is_training) const;
  const ProgramRunner& runner(const Loss& loss, bool is_training, at::ScalarType type) const;
  /// Calls `body(runner, inputs, options)`.
  template <class Body>
  auto with_program(const Pass& tensors, const FunctionInputs& inputs, bool is_training,
                    const Body& body) const;
  /// As [examples, models, ...], by input of the function. Others than the batch's are undefined.
  std::vector<at::Tensor> batch_for(const Function& function, const Pass& pass) const;

  const Runtime* runtime_;
  const Problem* problem_;
  const DeviceExamples* examples_;
  mutable std::mutex mutex_;
  mutable std::map<OpArguments, Prepared> prepared_;
};

/// It leaves only what calls must have in common to share a pass.
Objective shared_part(const Objective& objective);

}  // namespace starling
