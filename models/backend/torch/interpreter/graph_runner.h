#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "models/backend/torch/interpreter/pool.h"
#include "models/backend/torch/interpreter/program_runner.h"
#include "models/spec/architecture.h"

namespace starling {

/// A model's graph as a function of weights [models, count] and of inputs [examples, models, ...].
class GraphRunner {
 public:
  using Outputs = ProgramRunner::Outputs;

  /// The layout must outlive it.
  GraphRunner(const Layout& layout, const at::TensorOptions& options);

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

/// The runners of a run's models on one device, each made when it is first needed.
class GraphRunners {
 public:
  /// The architecture must outlive it.
  GraphRunners(const Architecture& architecture, at::Device device)
      : architecture_(&architecture), device_(device) {}

  const GraphRunner& at(int size, at::ScalarType type) const {
    const std::scoped_lock lock(mutex_);
    return runners_
        .try_emplace({size, type}, architecture_->at(size), at::TensorOptions(device_).dtype(type))
        .first->second;
  }

 private:
  const Architecture* architecture_;
  at::Device device_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<int, at::ScalarType>, GraphRunner> runners_;
};

/// `given` [examples, models, ...] as one model's input within a pass.
at::Tensor shaped_input(const GraphPass& pass, const at::Tensor& given, const GraphInput& input);

}  // namespace starling
