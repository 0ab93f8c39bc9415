#pragma once

#include <cstdint>

#include "models/ops.h"

namespace starling {

/// What an optimizer is given for the coordinates that a sub-model left out.
enum class Fill : std::uint8_t {
  kZero,
  kMomentum,  ///< Its own first moment, which a step then leaves unchanged.
};

/// An update rule and a handle to its state.
class Optimizer {
 public:
  explicit Optimizer(const UpdateRule& rule) : rule_(rule) {}

  /// One step, whose change is multiplied by `gain`.
  Weights apply(const Weights& model, const Weights& gradient, double gain = 1);
  /// One step for each batch, in a single op.
  Weights train(const Weights& model, const Examples& examples, const Batches& batches, double l2,
                double gain = 1);
  /// Widens a sub-model's gradient.
  Weights widen(const Weights& gradient, const SubModel& cut, Fill fill) const;

 private:
  ApplyOp next_steps(std::int64_t steps, double gain);
  Weights update(const Weights& model, OpCode code, OpArguments arguments, const Value& source);

  UpdateRule rule_;
  Value state_;
  std::int64_t steps_ = 0;
};

}  // namespace starling
