#pragma once

#include "models/backend/torch/interpreter/graph_pass.h"
#include "models/backend/torch/interpreter/interpreter.h"
#include "models/backend/torch/interpreter/pool.h"

namespace starling {

/// A model's graph as a function of weights [models, count] and of inputs [examples, models, ...].
/// It has no state to leak from one device to the next, and leaves LibTorch's generator alone.
class GraphRunner {
 public:
  /// Each has the models along its first axis.
  using Outputs = std::vector<at::Tensor>;

  /// The layout must outlive it. With `is_tuned` it takes one model at a time.
  GraphRunner(const Layout& layout, const at::TensorOptions& options, bool is_tuned);

  const Interpreter& training() const { return training_.interpreter; }

  Outputs outputs(const at::Tensor& weights, const std::vector<at::Tensor>& inputs,
                  const PassOptions& options) const;
  /// These two are for a graph that has EvaluationStages.
  Outputs first_stage(const at::Tensor& weights, const std::vector<at::Tensor>& inputs,
                      const PassOptions& options) const;
  Outputs last_stage(const at::Tensor& weights, const Pool& pool, std::int64_t examples,
                     const PassOptions& options) const;
  /// Of `loss(outputs)` in training mode, with running statistics as UpdateRule wants them.
  at::Tensor gradient(const at::Tensor& weights, const std::vector<at::Tensor>& inputs,
                      const PassOptions& options,
                      const std::function<at::Tensor(const Outputs&)>& loss) const;

 private:
  /// One program, and where its tensors come from.
  struct Mode {
    Mode(const Program& program, const Layout& layout, const at::TensorOptions& options,
         const SharedTensors& shared, bool is_tuned);

    Interpreter interpreter;
    std::vector<c10::IValue> shared_values;
    std::vector<const void*> frozen_numbers;
    std::vector<int> value_of_block;  ///< Negative for one that no node of ATen's reads.
  };
  /// What a forward pass leaves for the backward one.
  struct Forward {
    Outputs outputs;
    std::vector<at::Tensor> blocks;  ///< A leaf for each trained one, and otherwise its gradient.
    std::shared_ptr<Interpreter::Workspace> workspace;
  };

  /// A program's inputs for this many examples, which can only be made once the pass has begun.
  struct Inputs {
    std::int64_t examples = 0;
    std::function<c10::IValue(const GraphPass&, std::size_t place)> at;
  };

  Forward forward(const Mode& mode, const TunedNodes::Numbers& numbers, const Inputs& inputs,
                  const PassOptions& options) const;
  /// `given` must outlive the result.
  Inputs shaped(const std::vector<at::Tensor>& given) const;
  at::Tensor shaped_input(const GraphPass& pass, const at::Tensor& given, std::size_t place) const;

  const Layout* layout_;
  bool is_tuned_;
  std::shared_ptr<const SharedTensors> shared_;
  Mode training_, evaluation_;
  std::optional<Mode> first_stage_, last_stage_;
};

}  // namespace starling
