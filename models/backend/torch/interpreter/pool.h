#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include "models/spec/model_graph.h"

namespace starling {

/// Joins what the first of two EvaluationStages gives for each chunk into the inputs of the second.
class Pool {
 public:
  /// The stages must outlive it.
  explicit Pool(const EvaluationStages& stages);

  /// Takes one chunk's outputs. Each has the models along its first axis.
  void add(const std::vector<at::Tensor>& outputs);
  /// Each is a size, or a tensor with the models along its first axis.
  std::vector<c10::IValue> values() const;

 private:
  struct Gathered {
    std::vector<at::Tensor> parts;
    at::Tensor total, weight;
    at::ScalarType type = at::kFloat;
    std::int64_t size = 0;
  };

  const EvaluationStages* stages_;
  std::vector<Gathered> gathered_;
};

}  // namespace starling
