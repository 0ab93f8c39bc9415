// Public API.
#pragma once

#include <cstdint>

#include "models/ops/ops.h"

namespace starling {

/// What an optimizer is given for the coordinates that a sub-model left out.
enum class Fill : std::uint8_t {
  kZero,
  /// Its own first moment, which a step then leaves unchanged. If its rule has none, it keeps one
  /// of the gradients that it widens.
  kMomentum,
};

/// What a strategy changes about each gradient in the training loop.
struct Correction {
  std::optional<Weights> offset;  ///< Added to it.
  OpCode hook{};                  ///< An op (weights, gradient) -> gradient, run on it next.
  OpArguments hook_arguments;

  /// For a step that is taken outside the training loop.
  Weights applied_to(Weights gradient, const Weights& model) const;
};

/// An update rule and a handle to its state.
class Optimizer {
 public:
  explicit Optimizer(const UpdateRule& rule) : rule_(rule) {}

  /// One step, whose change is multiplied by `gain`.
  Weights apply(const Weights& model, const Weights& gradient, double gain = 1);
  /// One step for each batch, in a single op.
  Weights train(const Weights& model, const Examples& examples, const Batches& batches,
                const Loss& loss, double gain = 1, const Correction& correction = {});
  /// What the objective of the last train() gave besides its loss, summed over the steps.
  const std::vector<Tensor>& sums() const;
  /// A copy at the rate of a federated round, whose steps leave their state in this one too. This
  /// one must outlive it.
  Optimizer in_round(std::int64_t round);
  /// Widens a sub-model's gradient.
  Weights widen(const Weights& gradient, const SubModel& cut, Fill fill);

  /// Follows a model that grew, with zeros for the new units.
  void grow(const Weights& grown, int old_size);

 private:
  Weights widen_by_own_moment(const Weights& gradient, const SubModel& cut);
  ApplyOp steps_after(std::int64_t steps_before, int size, double gain) const;
  template <class MakeOp>
  Weights update(const Weights& model, OpInputs& inputs, const MakeOp& make_op,
                 std::span<Tensor> sums = {});

  UpdateRule rule_;
  Value state_;
  Value own_moment_;
  std::int64_t steps_ = 0;
  Optimizer* keeper_ = nullptr;
  std::shared_ptr<std::vector<Tensor>> sums_;
};

}  // namespace starling
