// Public API.
#pragma once

#include <stdexcept>
#include <vector>

#include "models/ops/arithmetic.h"
#include "models/training/batches.h"
#include "models/training/training.h"

// An optimizer's state, in brackets below, is absent while it is all zeros or if its rule has none.

namespace starling {

/// () -> weights
struct InitializeOp {
  static constexpr OpName kOp{OpCode{1}, "initialize"};
  int size = 0;
};

/// () -> examples: the device's own or, if `labels` has any, a draw of `count` with those labels
struct ShardOp {
  static constexpr OpName kOp{OpCode{2}, "shard"};
  DeviceId device = kNobody;
  Labels labels;
  std::int64_t count = 0;
  bool is_local_test = false;  ///< Those of its own that the device holds out, and never trains on.
};

inline Examples shard(const ModelSpace& space, const ShardOp& which, std::int64_t count) {
  return {detail::marked(detail::add_op(space, which, {}, 4 * count), space.has_private_examples),
          count};
}

/// (examples, examples) -> all of them
struct JoinOp {
  static constexpr OpName kOp{OpCode{19}, "join"};
};

inline Examples join(const ModelSpace& space, const Examples& a, const Examples& b) {
  const std::int64_t count = a.count + b.count;
  return {detail::add_op(space, JoinOp{}, {&a.value, &b.value}, 4 * count), count};
}

/// What a gradient is of: the mean of the task's loss, changed by these.
struct Loss {
  double l2 = 0;
  bool flip_labels = false;    ///< Of n classes, label y counts as n - 1 - y.
  int activation_bits = 0;     ///< ReLU outputs are rounded to this many; 0 is off.
  double activation_gain = 1;  ///< ReLU outputs are multiplied by this.
  Labels only_labels;          ///< If there are any, the logits of all other labels count as 0.
};

/// (weights, examples) -> gradient
struct GradientOp {
  static constexpr OpName kOp{OpCode{4}, "gradient"};
  int size = 0;
  Loss loss;
  Batches batches;
  std::int64_t examples = 0;
};

inline Weights gradient(const Weights& model, const Examples& examples, const Batches& batch,
                        const Loss& loss) {
  if (examples.count == 0) throw std::invalid_argument("a gradient needs at least one example");
  return detail::add_weights_op(*model.space, model.size,
                                GradientOp{model.size, loss, batch, examples.count},
                                {&model.value, &examples.value}, model.lineage.of_its_gradient());
}

/// (weights, gradient, [state]) -> weights, [state]
struct ApplyOp {
  static constexpr OpName kOp{OpCode{5}, "apply"};
  int size = 0;
  UpdateRule rule;
  std::int64_t steps_before = 0;
};

/// (weights, examples, [offset], [state]) -> weights, [state]
struct TrainOp {
  static constexpr OpName kOp{OpCode{3}, "train"};
  GradientOp gradients;
  ApplyOp updates;
  bool has_offset = false;  ///< It is added to every gradient.
  OpCode hook{};  ///< If set, an op (weights, gradient) -> gradient that runs before each update.
  std::vector<std::uint64_t> hook_arguments;
};

/// (weights, gradient) -> the gradient, with zeros in some stretches. It is a hook for TrainOp.
struct FreezeOp {
  static constexpr OpName kOp{OpCode{24}, "freeze"};
  static constexpr bool kMovesStatistics = true;
  std::vector<ReplaceOp::Stretch> stretches;

  auto operator()(const auto& /*weights*/, const auto& gradient) const {
    auto result = gradient.clone();
    for (const auto& [offset, count] : stretches) result.narrow(0, offset, count).zero_();
    return result;
  }
};

using TrainingOps = OpList<InitializeOp, ShardOp, JoinOp, GradientOp, ApplyOp, TrainOp, FreezeOp>;

}  // namespace starling
