#pragma once

#include <ATen/core/stack.h>
#include <string>

namespace starling {

// A graph with a dynamic batch computes sizes from it with Python's operators, such as size::mul.

bool is_size_arithmetic(const std::string& op);
c10::IValue compute_size(const std::string& op, const torch::jit::Stack& arguments);

}  // namespace starling
