// Public API.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "models/ops/training.h"

namespace starling {

/// (weights, tensors or numbers, ...) -> the same: those of a function that runs no model
struct TracedOp {
  static constexpr OpName kOp{OpCode{23}, "traced"};
  std::uint64_t function = 0;
  RandomKey key = 0;
  std::vector<double> numbers;
};

/// (weights, examples, an objective's handles...) -> the objective's results
struct ForwardOp {
  static constexpr OpName kOp{OpCode{39}, "forward"};
  GradientOp pass;
  bool is_training = false;
  /// All its results are for each example alone, so it may take a few examples at a time.
  bool is_per_example = false;
};

/// (weights, examples, [state]) -> weights, state, std::vector<double> of the steps, the examples
/// and the FLOPs that it took: a loop in Python over the batches
struct EagerFitOp {
  static constexpr OpName kOp{OpCode{40}, "eager_fit"};
  GradientOp steps;
  std::string call;  ///< It tells Python what to run.
};

using FunctionOps = OpList<TracedOp, ForwardOp, EagerFitOp>;

using Handle = std::variant<Tensor, Weights, LazyNumber>;

/// Adds the op of a function that runs no model. `vectors` are the Weights among its inputs, whose
/// running statistics go to the Weights among its results.
std::vector<Handle> call_function(const ModelSpace& space, const Function& function,
                                  const TracedOp& op, const OpInputs& inputs,
                                  const detail::WeightsList& vectors);

/// The results of the objective of `op` on a batch.
std::vector<Tensor> forward(const Weights& model, const Examples& examples, const ForwardOp& op);

PassFlops flops_of(const Objective& objective, const ModelSpace& space, bool is_training);

namespace detail {

/// The functions of one run, which are traced once for each set of shapes.
struct FunctionCache {
  static FunctionCache& of(const ModelSpace& space);

  std::map<std::pair<const void*, OpArguments>, SharedFunction> traces;
  std::map<std::tuple<std::uint64_t, std::uint64_t, bool>, PassFlops> flops;
};

/// Handles for what an objective gives besides its loss, as yet without their values. Those that
/// are to be summed may not have an axis over the examples.
std::vector<Tensor> further_results(const Objective& objective, const ModelSpace& space,
                                    std::optional<std::int64_t> examples);

/// Adds an op whose outputs are those with `bytes`, and then those of `tensors`, which get their
/// values. It gives the first ones.
template <class MakeOp>
std::vector<Value> add_op_with_tensors(const ModelSpace& space, const MakeOp& make_op,
                                       const OpInputs& inputs, std::vector<std::int64_t> bytes,
                                       std::span<Tensor> tensors) {
  const std::size_t others = bytes.size();
  for (const Tensor& tensor : tensors) bytes.push_back(space.bytes(tensor.numbers.size));
  std::vector<Value> outputs(bytes.size());
  add_op(space, make_op, inputs, bytes, outputs);
  for (std::size_t i = 0; i < tensors.size(); ++i) tensors[i].numbers.value = outputs[others + i];
  outputs.resize(others);
  return outputs;
}

}  // namespace detail

}  // namespace starling
