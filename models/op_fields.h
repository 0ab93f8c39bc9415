#pragma once

#include <cstdint>
#include <vector>

#include "models/batches.h"
#include "models/sub_model.h"
#include "models/training.h"
#include "sim/network/wire.h"

// The arguments of the built-in ops, each under its inputs and outputs. Weights and gradients are
// flat tensors; examples are ExampleIds. A state in brackets is absent while it is all zeros, or
// if the rule keeps none.

namespace starling {

/// () -> weights
struct InitializeOp {
  int size = 0;
};

/// () -> examples
struct ShardOp {
  DeviceId device = kNobody;
};

/// What a gradient is of.
struct Objective {
  int size = 0;
  double l2 = 0;
};

/// (weights, examples) -> gradient
struct GradientOp {
  Objective objective;
  Batches batches;
};

/// (weights, gradient, [state]) -> weights, [state]
struct ApplyOp {
  UpdateRule rule;
  std::int64_t steps_before = 0;
};

/// (weights, examples, [state]) -> weights, [state]
struct TrainOp {
  GradientOp gradients;
  ApplyOp updates;
};

/// (weights) -> the sub-model's weights
struct ExtractOp {
  SubModel cut;
};

/// (a sub-model's numbers, [background]) -> whole-size numbers. The gaps take `scale` times the
/// start of the background, or zeros.
struct FillOp {
  SubModel cut;
  double scale = 0;
};

/// (numbers) -> the numbers that a receiver decodes
struct TransmitOp {
  Encoding encoding;
};

/// (x0, x1, ...) -> the sum of each times its coefficient
struct CombineOp {
  std::vector<double> coefficients;
};

/// (weights) -> std::vector<Scores> on the test examples, one for each set of labels
struct EvaluateOp {
  int size = 0;
  std::vector<Labels> label_sets;
};

}  // namespace starling
