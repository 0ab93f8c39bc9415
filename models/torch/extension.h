#pragma once

#include <ATen/core/Tensor.h>
#include <functional>
#include <string>
#include <vector>
#include "sim/codes.h"
#include "sim/graph/op_arguments.h"

namespace starling {

/// A pure function of flat tensors, which it must not change. It runs on any thread, and on
/// whichever device and type the tensors have.
using TensorOp =
    std::function<at::Tensor(const std::vector<at::Tensor>& inputs, const OpArguments& arguments)>;

/// Adds an op of your own, for weights_op() or for a Correction's hook. Its code is kFirstUserCode
/// plus `number`. Call it before any run starts.
OpCode register_op(std::uint16_t number, const std::string& name, TensorOp op);

}  // namespace starling
