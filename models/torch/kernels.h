#pragma once

#include <ATen/core/Tensor.h>

#include <any>
#include <functional>
#include <map>
#include <vector>

#include "models/problem.h"
#include "models/torch/classifier.h"
#include "models/torch/runtime.h"

namespace starling {

/// What kernels may use besides their inputs. It does not change during a run.
struct KernelContext {
  const Problem* problem;
  const Runtime* runtime;
  const Classifier* train;
  const Classifier* test;

  /// Throws Diverged, naming `what`, unless all of `tensor` is finite.
  void require_finite(const at::Tensor& tensor, const char* what) const;
};

using Outputs = std::vector<std::any>;
using Kernel = std::function<Outputs(const KernelContext&, OpCall&)>;
using KernelTable = std::map<OpCode, Kernel>;

/// An input to read.
template <class T = at::Tensor>
const T& input(const OpCall& call, std::size_t index) {
  return std::any_cast<const T&>(call.inputs.at(index).data);
}

/// An input to overwrite: itself if nobody else will read it, otherwise a copy.
inline at::Tensor writable_input(const OpCall& call, std::size_t index) {
  return call.inputs.at(index).owned ? input(call, index) : input(call, index).clone();
}

void add_training_kernels(KernelTable& table);
void add_vector_kernels(KernelTable& table);

}  // namespace starling
