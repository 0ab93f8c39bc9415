#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "models/backend/torch/interpreter/interpreter.h"
#include "models/backend/torch/tracing/compiled_pass.h"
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
    /// With running statistics as UpdateRule wants them. In a trace it goes to the graph's sinks.
    at::Tensor gradient;
    Outputs outputs;
    std::vector<at::Tensor> of_leaves;
  };

  /// All that it is given must outlive it.
  ProgramRunner(const Program& program, const Layout& layout, std::span<const TensorSource> others,
                const at::TensorOptions& options);

  const Interpreter& interpreter() const { return interpreter_; }
  Outputs outputs(const at::Tensor& weights, const Inputs& inputs,
                  const PassOptions& options) const;
  Differentiated gradient(const at::Tensor& weights, const Inputs& inputs,
                          const PassOptions& options, const LossOf& loss) const;

 private:
  /// Where the program reads the tensors of one vector. A value is negative if it has none.
  struct Vector {
    const Layout* layout = nullptr;
    std::vector<int> values;  ///< By block.
  };

  /// What a forward pass leaves for the backward one.
  struct Forward {
    Outputs outputs;
    std::vector<at::Tensor> blocks;  ///< A leaf for each trained one, and otherwise its gradient.
  };

  void bind(const TensorSource& source, const at::TensorOptions& options);
  Forward forward(const at::Tensor& weights, const Inputs& inputs,
                  const PassOptions& options) const;

  const Layout* layout_;
  Interpreter interpreter_;
  std::vector<std::shared_ptr<const SharedTensors>> shared_;
  std::vector<c10::IValue> shared_values_;
  std::vector<Vector> vectors_;  ///< The model's own comes first.
};

/// A pass that runs this program, in the way that `trace` does.
std::unique_ptr<const compiler::CompiledPass> compile_program(
    const Program& program, at::ScalarType type, int given_regions,
    const std::function<compiler::CompiledPass::Traced(compiler::Recorder&)>& trace);

/// As [models, ...], without a copy.
at::Tensor part_of(const at::Tensor& weights, const Block& block);

}  // namespace starling
