#pragma once

#include <optional>
#include <vector>

#include "models/backend/torch/interpreter/pool.h"
#include "models/backend/torch/interpreter/program_runner.h"

namespace starling {

/// A model's graph as a function of weights [models, count] and of inputs [examples, models, ...].
class GraphRunner {
 public:
  using Outputs = ProgramRunner::Outputs;

  /// The layout must outlive it. With `is_tuned` it takes one model at a time.
  GraphRunner(const Layout& layout, const at::TensorOptions& options, bool is_tuned);

  const Interpreter& training() const { return training_.interpreter(); }
  Outputs outputs(const at::Tensor& weights, const std::vector<at::Tensor>& inputs,
                  const PassOptions& options) const {
    return (options.is_training ? training_ : evaluation_)
        .outputs(weights, shaped(inputs), options);
  }
  /// These two are for a graph that has EvaluationStages.
  Outputs first_stage(const at::Tensor& weights, const std::vector<at::Tensor>& inputs,
                      const PassOptions& options) const {
    return first_stage_->outputs(weights, shaped(inputs), options);
  }
  Outputs last_stage(const at::Tensor& weights, const Pool& pool, std::int64_t examples,
                     const PassOptions& options) const;
  /// Of `loss(outputs)` in training mode, with running statistics as UpdateRule wants them.
  at::Tensor gradient(const at::Tensor& weights, const std::vector<at::Tensor>& inputs,
                      const PassOptions& options, const ProgramRunner::LossOf& loss) const {
    return training_.gradient(weights, shaped(inputs), options, loss).gradient;
  }

 private:
  /// `given` must outlive the result.
  ProgramRunner::Inputs shaped(const std::vector<at::Tensor>& given) const;

  const Layout* layout_;
  ProgramRunner training_, evaluation_;
  std::optional<ProgramRunner> first_stage_, last_stage_;
};

/// `given` [examples, models, ...] as one model's input within a pass.
at::Tensor shaped_input(const GraphPass& pass, const at::Tensor& given, const GraphInput& input);

}  // namespace starling
