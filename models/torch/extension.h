// Public API.
#pragma once

#include <ATen/core/Tensor.h>
#include <functional>
#include <string>
#include <vector>

#include "models/ops/handles.h"

namespace starling {

/// A pure function of flat tensors of trained numbers, which it must not change. It runs on any
/// thread, and on whichever device and type the tensors have.
using TensorOp =
    std::function<at::Tensor(const std::vector<at::Tensor>& inputs, const OpArguments& arguments)>;

namespace detail {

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

/// Adds a function as an op, for weights_op() or a Correction's hook. Its code is user_op(number).
OpCode register_op(std::uint16_t number, const std::string& name, TensorOp op);

/// Adds an op of your own, for apply_op(). Call it before any run starts.
template <class Op>
OpCode register_op() {
  constexpr auto kCode = static_cast<std::uint16_t>(Op::kOp.code);
  static_assert(kCode >= kFirstUserCode, "a plug-in's op takes its code from user_op()");
  return register_op(kCode - kFirstUserCode, std::string(Op::kOp.name), detail::tensor_op_of<Op>());
}

}  // namespace starling
