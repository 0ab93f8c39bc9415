// Public API.
#pragma once

#include <ATen/core/Tensor.h>
#include <functional>
#include <string>
#include <vector>

#include "models/ops/handles.h"
#include "models/training/training.h"

namespace starling {

/// A pure function of flat tensors of trained numbers, which it must not change. It runs on any
/// thread, and on whichever device and type the tensors have.
using TensorOp =
    std::function<at::Tensor(const std::vector<at::Tensor>& inputs, const OpArguments& arguments)>;

/// One step of an optimizer on one model. The tensors are flat, and hold the trained numbers.
struct OptimizerStep {
  at::Tensor weights;             ///< They must not be changed.
  at::Tensor gradient;            ///< Nor must this. It has passed train.l2 and train.clip_norm.
  std::vector<at::Tensor> state;  ///< They begin as zeros, and are to be changed in place.
  std::int64_t number = 0;        ///< How many steps this state has seen before.
};

namespace detail {

using StepDirection = std::function<at::Tensor(const OptimizerStep&, const OpArguments&)>;
void register_optimizer(UpdateRule::Kind kind, const std::string& name, StepDirection direction);
void register_op(const OpName& name, TensorOp op, bool moves_statistics);

/// Calls an op's `operator()` with as many of the inputs as it takes.
template <class Op, class... Tensors>
at::Tensor call_with_inputs(const Op& op, std::span<const at::Tensor> rest,
                            const Tensors&... given) {
  if constexpr (std::is_invocable_v<const Op&, const Tensors&...>) {
    if (rest.empty()) return op(given...);
  }
  constexpr std::size_t kMostInputs = 8;
  if constexpr (sizeof...(given) < kMostInputs) {
    if (!rest.empty()) return call_with_inputs(op, rest.subspan(1), given..., rest.front());
  }
  throw std::invalid_argument("op " + std::string(Op::kOp.name) +
                              " was given more or fewer inputs than it takes");
}

template <class Op>
TensorOp tensor_op_of() {
  return [](const std::vector<at::Tensor>& inputs, const OpArguments& arguments) {
    return call_with_inputs(arguments.as<Op>(), inputs);
  };
}

}  // namespace detail

/// Adds an op of your own, for apply_op() or a Correction's hook. Call it before any run starts.
template <class Op>
OpCode register_op() {
  static_assert(Op::kOp.code >= user_op(0), "a plug-in's op takes its code from user_op()");
  detail::register_op(Op::kOp, detail::tensor_op_of<Op>(), MovesStatistics<Op>);
  return Op::kOp.code;
}

/// Adds an optimizer of your own. `read` makes its struct from its parameters. That has a constant
/// `kStateVectors`, and an `operator()` that takes an OptimizerStep and gives a direction. Starling
/// subtracts that from the weights, times the scheduled rate, which by default starts at `lr`.
/// Its `moment_scale()` times the first state vector is the mean of recent gradients, or else is 0.
template <class Read, class Rule = std::invoke_result_t<Read, const Settings&>>
void add_optimizer(OptimizerRegistry& registry, Description description, double lr, Read read) {
  const auto kind = code_named<UpdateRule::Kind>(description.name);
  detail::register_optimizer(kind, description.name,
                             [](const OptimizerStep& step, const OpArguments& arguments) {
                               return arguments.as<Rule>()(step);
                             });
  registry.add(std::move(description), [=](const Settings& settings) {
    return UpdateRule{.kind = kind,
                      .lr = lr,
                      .own_state_vectors = Rule::kStateVectors,
                      .own_moment_scale = read(settings).moment_scale(),
                      .own_arguments = OpArguments::of(read(settings)).words()};
  });
}

}  // namespace starling
