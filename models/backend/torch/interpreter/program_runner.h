#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "models/backend/torch/interpreter/interpreter.h"
#include "models/program/linking.h"

namespace starling {

/// A program as a function of one model's weights [models, count], of further frozen vectors, and
/// of inputs. It has no state to leak from one device to the next, and leaves LibTorch's generator
/// alone.
class ProgramRunner {
 public:
  /// Each has the models along its first axis.
  using Outputs = std::vector<at::Tensor>;
  using LossOf = std::function<at::Tensor(const Outputs&)>;

  /// What one pass is given.
  struct Inputs {
    std::int64_t examples = 0;
    /// Makes an input of the program, which can only be done once the pass has begun.
    std::function<c10::IValue(const GraphPass&, std::size_t place)> at;
    std::vector<at::Tensor> frozen;  ///< As [models, count], for each other source with a layout.
    std::vector<at::Tensor> leaves;  ///< Inputs are made of these, and their gradients are wanted.
    /// If there are any, they stand for the weights, and the caller's autograd follows them. A pass
    /// that trains moves the running statistics among them.
    std::vector<at::Tensor> blocks;
  };

  struct Differentiated {
    at::Tensor gradient;  ///< With running statistics as UpdateRule wants them.
    Outputs outputs;
    std::vector<at::Tensor> of_leaves;
  };

  /// All that it is given must outlive it. With `is_tuned` it takes one model at a time.
  ProgramRunner(const Program& program, const Layout& layout, std::span<const TensorSource> others,
                const at::TensorOptions& options, bool is_tuned);

  const Interpreter& interpreter() const { return interpreter_; }
  Outputs outputs(const at::Tensor& weights, const Inputs& inputs,
                  const PassOptions& options) const;
  Differentiated gradient(const at::Tensor& weights, const Inputs& inputs,
                          const PassOptions& options, const LossOf& loss) const;

 private:
  /// Where the program reads the tensors of one vector. A value is negative if it has none.
  struct Vector {
    const Layout* layout = nullptr;
    std::vector<int> values;          ///< By block.
    std::vector<int> untuned_values;  ///< Only those that some node of ATen's reads.
  };

  /// What a forward pass leaves for the backward one.
  struct Forward {
    Outputs outputs;
    std::vector<at::Tensor> blocks;  ///< A leaf for each trained one, and otherwise its gradient.
    std::shared_ptr<Interpreter::Workspace> workspace;
  };

  void bind(const TensorSource& source, const at::TensorOptions& options);
  std::vector<const void*> frozen_numbers(const Inputs& inputs) const;
  Forward forward(const TunedNodes::Numbers& numbers, const Inputs& inputs,
                  const PassOptions& options) const;

  const Layout* layout_;
  bool is_tuned_;
  Interpreter interpreter_;
  std::vector<std::shared_ptr<const SharedTensors>> shared_;
  std::vector<c10::IValue> shared_values_;
  std::vector<const void*> shared_numbers_;
  std::vector<Vector> vectors_;  ///< The model's own comes first.
};

/// As [models, ...], without a copy.
at::Tensor part_of(const at::Tensor& weights, const Block& block);

}  // namespace starling
