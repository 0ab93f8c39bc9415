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

/// () -> examples: the device's own or, if `labels` has any, a draw of `count` with those labels
struct ShardOp {
  DeviceId device = kNobody;
  Labels labels;
  std::int64_t count = 0;
};

/// What a gradient is of: the mean cross-entropy, changed by these.
struct Loss {
  double l2 = 0;
  bool flip_labels = false;    ///< Of n classes, label y counts as n - 1 - y.
  int activation_bits = 0;     ///< ReLU outputs are rounded to this many; 0 is off.
  double activation_gain = 1;  ///< ReLU outputs are multiplied by this.
};

/// (weights, examples) -> gradient
struct GradientOp {
  int size = 0;
  Loss loss;
  Batches batches;
  std::int64_t examples = 0;
};

/// (weights, gradient, [state]) -> weights, [state]
struct ApplyOp {
  int size = 0;
  UpdateRule rule;
  std::int64_t steps_before = 0;
};

/// (weights, examples, [offset], [state]) -> weights, [state]
struct TrainOp {
  GradientOp gradients;
  ApplyOp updates;
  bool has_offset = false;  ///< It is added to every gradient.
  OpCode hook{};  ///< If set, an op (weights, gradient) -> gradient that runs before each update.
  std::vector<std::uint64_t> hook_arguments;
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
  int size = 0;
  Encoding encoding;
  RandomKey key = 0;
};

/// (x0, x1, ...) -> the sum of each times its coefficient
struct CombineOp {
  int size = 0;
  std::vector<double> coefficients;
};

/// (x0, x1, ...) -> the robust average of those that are finite, which must be most of them
struct AggregationRule {
  enum class Kind : std::uint8_t { kMean, kTrimmedMean, kKrum };
  Kind kind = Kind::kMean;
  double share = 0;  ///< To trim at each end, or taken to be faulty.
};

/// (numbers) -> the same plus Gaussian noise
struct NoiseOp {
  int size = 0;
  double deviation = 0;
  RandomKey key = 0;
  bool has_full_precision = false;  ///< The uniform draws under it have 53 bits, and not 24.
};

/// (numbers, [source]) -> the same, with the running statistics of the source
struct StatisticsOp {
  int size = 0;
  bool floors_variances = false;  ///< Those below zero become zero.
};

/// (weights) -> std::vector<Scores> on the test examples, one for each set of labels: the goal,
/// and then any groups. If there are validation examples, the goal's score on those comes last.
struct EvaluateOp {
  int size = 0;
  std::vector<Labels> label_sets;
  int user = -1;  ///< If set, only this user's test examples count.
};

/// (weights, examples) -> std::vector<double> of their mean cross-entropy
struct LossOp {
  int size = 0;
  std::int64_t examples = 0;
};

// These take a SubModel, or nothing:
//   grow:       (a sub-model's weights) -> a whole model with the same outputs
//   grow_state: (its optimizer's state) -> the whole model's, with zeros for the new units
//   coverage:   () -> ones at the sub-model's places, and zeros between
//   divide:     (a, b) -> a / b, or 0 where b is
//   distance:   (a, b) -> std::vector<double> of their squared distance
//   join:       (examples, examples) -> all of them
//   export:     (numbers) -> std::vector<double>

}  // namespace starling
