// Public API.
#pragma once

#include <tuple>
#include <type_traits>
#include <vector>

#include "models/ops/functions.h"
#include "models/ops/tracing/tracer.h"

namespace starling {

// A function of tensors is a plain C++ function of Exprs. It runs once for each set of shapes, to
// be recorded, so it may depend on nothing but its arguments. Each parameter takes these:
//
// | Parameter                  | Argument                                                 |
// | Expr                       | a Tensor, flat Weights, a LazyNumber, or doubles         |
// | Variable                   | a Tensor                                                 |
// | ModelExpr                  | Weights, which are frozen and run in evaluation mode     |
// | a std::vector of those     | a std::vector                                            |
// | a string, integer or Sizes | the same; the function is traced anew for each value     |

namespace detail {

template <class T>
inline constexpr bool kIsListOfExprs = false;
template <class T>
inline constexpr bool kIsListOfExprs<std::vector<T>> =
    std::derived_from<T, Expr> || std::same_as<T, ModelExpr>;

inline Function::Input input_for(const Tensor& tensor) {
  return {Function::Input::Kind::kTensor, tensor.shape(), tensor.is_whole()};
}
inline Function::Input input_for(const Weights& weights) {
  return {.kind = Function::Input::Kind::kWeights,
          .shape = {weights.layout().trainable},
          .size = weights.size};
}
inline Function::Input input_for(const LazyNumber& /*number*/) {
  return {Function::Input::Kind::kNumber};
}

/// The arguments of one call, sorted by where they go.
struct CallArguments {
  template <class Parameter, class Argument>
  void add(const Argument& given) {
    if constexpr (kIsListOfExprs<Parameter>) {
      note(given.size());
      for (const auto& item : given) add<typename Parameter::value_type>(item);
    } else if constexpr (std::same_as<Parameter, ModelExpr>) {
      note(given.size);
      frozen.push_back(given.value);
    } else if constexpr (!std::derived_from<Parameter, Expr>) {
      note(Parameter(given));
    } else if constexpr (std::is_arithmetic_v<Argument>) {
      note(-1);
      numbers.push_back(static_cast<double>(given));
    } else if constexpr (requires { given.begin(); }) {
      note(-2 - std::ssize(given));
      numbers.insert(numbers.end(), given.begin(), given.end());
    } else {
      note(input_for(given));
      add_handle(given);
    }
  }

  void add_handle(const Tensor& tensor) {
    inputs.push_back(tensor.numbers.value);
    space = tensor.numbers.space;
  }
  void add_handle(const Weights& weights) {
    inputs.push_back(vectors.emplace_back(weights).value);
    space = weights.space;
  }
  void add_handle(const LazyNumber& number) { inputs.push_back(number.value); }
  void note(const auto& fact) {
    const OpArguments packed = OpArguments::of(fact);
    signature.insert(signature.end(), packed.words().begin(), packed.words().end());
  }

  /// With the function that was traced for them.
  Objective objective(const Function& function) const;
  std::vector<Handle> results(const Function& function, RandomKey key = 0) const;

  std::vector<std::uint64_t> signature;  ///< All that a trace depends on.
  std::vector<Value> frozen, inputs;
  std::vector<Weights> vectors;
  std::vector<double> numbers;
  const ModelSpace* space = nullptr;
};

template <class Parameter, class Argument>
Parameter traced_argument(Tracer& tracer, const Argument& given) {
  if constexpr (kIsListOfExprs<Parameter>) {
    Parameter items;
    for (const auto& item : given)
      items.push_back(traced_argument<typename Parameter::value_type>(tracer, item));
    return items;
  } else if constexpr (std::same_as<Parameter, ModelExpr>) {
    return tracer.add_model(given.size);
  } else if constexpr (!std::derived_from<Parameter, Expr>) {
    return Parameter(given);
  } else if constexpr (std::is_arithmetic_v<Argument>) {
    return tracer.add_numbers(std::nullopt);
  } else if constexpr (requires { given.begin(); }) {
    return tracer.add_numbers(std::ssize(given));
  } else {
    Function::Input input = input_for(given);
    input.wants_gradient = std::same_as<Parameter, Variable>;
    return {tracer.add_input(input)};
  }
}

/// `call(tracer)` runs the function, which `address` names, unless the run has traced it before.
template <class Call>
const Function& traced(const ModelSpace& space, const void* address,
                       const std::vector<std::uint64_t>& signature, const Call& call) {
  SharedFunction& known = FunctionCache::of(space).traces[{address, OpArguments(signature)}];
  if (known) return *known;
  using Result = std::invoke_result_t<Call, Tracer&>;
  using enum Function::Result::Kind;
  Tracer tracer(space);
  const Result result = call(tracer);
  if constexpr (std::derived_from<Result, Expr>) {
    known =
        std::move(tracer).finish({result}, std::same_as<Result, WeightsExpr> ? kWeights : kTensor);
  } else {
    known = std::move(tracer).finish(result, kTensor);
  }
  return *known;
}

}  // namespace detail

/// Binds a function of a model and a batch to its further arguments. It gives an Expr, or a
/// std::vector of them. To be trained on, the first must be the loss.
template <class Result, class... Parameters, class... Arguments>
BoundFunction objective_of(Result (*function)(ModelExpr, const BatchExpr&, Parameters...),
                           Arguments... arguments) {
  return [=](const Weights& model) {
    detail::CallArguments call;
    call.note(model.size);
    (call.add<std::remove_cvref_t<Parameters>>(arguments), ...);
    const auto run = [&](detail::Tracer& tracer) {
      const ModelExpr trained = tracer.add_model(model.size);
      // Braces run in order, as the arguments of a call need not.
      return std::apply(
          function,
          std::tuple<ModelExpr, BatchExpr, std::remove_cvref_t<Parameters>...>{
              trained, tracer.add_batch(),
              detail::traced_argument<std::remove_cvref_t<Parameters>>(tracer, arguments)...});
    };
    return call.objective(
        detail::traced(*model.space, reinterpret_cast<const void*>(function), call.signature, run));
  };
}

/// Calls a function that runs no model, at no cost in virtual time. An Expr becomes a Tensor, a
/// WeightsExpr becomes Weights, and a std::vector of Exprs one of Tensors.
template <class Result, class... Parameters, class... Arguments>
auto computed(Result (*function)(Parameters...), const Arguments&... arguments) {
  detail::CallArguments call;
  (call.add<std::remove_cvref_t<Parameters>>(arguments), ...);
  if (call.space == nullptr)
    throw std::invalid_argument("a function needs a Tensor or Weights among its arguments");
  const auto run = [&](detail::Tracer& tracer) {
    return std::apply(function, std::tuple<std::remove_cvref_t<Parameters>...>{
                                    detail::traced_argument<std::remove_cvref_t<Parameters>>(
                                        tracer, arguments)...});
  };
  const std::vector<Handle> results = call.results(
      detail::traced(*call.space, reinterpret_cast<const void*>(function), call.signature, run));
  if constexpr (std::derived_from<Result, Expr>) {
    return std::get<std::conditional_t<std::same_as<Result, WeightsExpr>, Weights, Tensor>>(
        results.front());
  } else {
    std::vector<Tensor> tensors;
    for (const Handle& result : results) tensors.push_back(std::get<Tensor>(result));
    return tensors;
  }
}

/// For Catalog::losses, from which `train.loss` chooses.
LossMaker loss_from(Expr (*function)(const Expr& output, const Expr& targets));

/// `loss`, with the objective that `function` makes and the task's loss as `train` describes it. If
/// there is no function and `train` changes nothing, it stays as it is.
Loss with_objective(Loss loss, const BoundFunction& function, const Weights& model,
                    const TrainSettings& train, const std::vector<std::int64_t>& label_counts);

}  // namespace starling
