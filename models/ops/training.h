// Public API.
#pragma once

#include <stdexcept>
#include <vector>

#include "models/ops/arithmetic.h"
#include "models/ops/tensors.h"
#include "models/program/linking.h"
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
  std::string set;             ///< One of Dataset::sets, in place of any device's.
};

inline Examples shard(const ModelSpace& space, const ShardOp& which, std::int64_t count) {
  return {detail::marked(detail::add_op(space, which, {}, 4 * count),
                         space.has_private_examples && which.set.empty()),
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

/// A function of a model and a batch, with all its other arguments. Its first result is the loss,
/// if it is trained on.
struct Objective {
  struct Handles {
    static constexpr bool kIsNoArgument = true;
    std::vector<Value> values;  ///< The frozen models, and then the function's inputs.
  };

  void add_handles_to(OpInputs& inputs) const {
    for (const Value& value : handles.values) inputs.push_back(&value);
  }

  std::uint64_t function = 0;
  std::vector<double> numbers;
  TaskLoss task_loss;
  Handles handles;
};

/// A function that has all its arguments but the model and the batch. objective_of() makes
/// one. It is traced once the model's size is known.
using BoundFunction = std::function<Objective(const Weights& model)>;

/// What a gradient is of: the mean of the task's loss or else an objective, changed by these.
struct Loss {
  double l2 = 0;
  bool flip_labels = false;    ///< Of n classes, label y counts as n - 1 - y.
  int activation_bits = 0;     ///< ReLU outputs are rounded to this many; 0 is off.
  double activation_gain = 1;  ///< ReLU outputs are multiplied by this.
  Labels only_labels;          ///< If there are any, the logits of all other labels count as 0.
  std::optional<Objective> objective;
};

/// One minibatch, on which any number of passes can be made.
struct Batch {
  std::int64_t count() const { return step.examples_seen(examples.count); }

  Examples examples;  ///< All that it is drawn from.
  Batches step;
};

/// (weights, examples, an objective's handles...) -> gradient, the objective's further results...,
/// the gradients of its inputs that want one...
struct GradientOp {
  static constexpr OpName kOp{OpCode{4}, "gradient"};
  int size = 0;
  Loss loss;
  Batches batches;
  std::int64_t examples = 0;
};

struct Gradients {
  Weights of_model;
  std::vector<Tensor> results;     ///< What the objective gives besides its loss.
  std::vector<Tensor> of_tensors;  ///< For each argument that the objective takes as a Variable.
};

Gradients gradients(const Weights& model, const Batch& batch, const Loss& loss);

inline Weights gradient(const Weights& model, const Examples& examples, const Batches& batch,
                        const Loss& loss) {
  if (loss.objective || examples.count == 0)
    return gradients(model, {examples, batch}, loss).of_model;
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

/// (weights, examples, an objective's handles..., [offset], [state]) -> weights, [state], the sum
/// of each further result of the objective...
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
