// Public API.
#pragma once

#include <cstdint>
#include <span>

namespace starling {

/// What a handle's numbers are, as far as the arithmetic that made them tells. It decides what
/// becomes of running statistics, such as BatchNorm's means and variances. Those are measurements,
/// so arithmetic never scales them:
///
/// - A multiple of a vector has that vector's statistics.
/// - A sum of models has the mean of theirs, weighted as the models are.
/// - A difference of two models, like a gradient, carries the way from the older statistics to the
///   newer. A sum of such changes carries the mean of those that start from the newest.
/// - A model that gains or loses a change follows that way once, unless it is already past its
///   start.
struct Lineage {
  enum class Kind : std::uint8_t {
    kModel,
    kUnknown,  ///< An op made it of a model and more. It has statistics as a model does.
    kChange,
    kGradient,
    kCoverage,  ///< It counts the sub-models that hold each number, statistics included.
  };

  bool is_change() const { return kind >= Kind::kChange; }
  /// What a model with this lineage multiplies the statistics of `change` by, as it adds them.
  double share_of(const Lineage& change) const;

  /// Of a model after `steps` more through an optimizer.
  Lineage trained(std::int64_t steps) const {
    return {weight, age + static_cast<std::uint32_t>(steps), start_age, steps_by_hand, kind};
  }
  Lineage of_its_gradient() const { return {1, age + 1, age, 0, Kind::kGradient}; }
  /// For what is known to be a whole model, or a whole change, whatever arithmetic made it.
  Lineage settled() const {
    return {!is_change() || weight != 0 ? 1 : weight, age, start_age, steps_by_hand,
            is_change() ? kind : Kind::kModel};
  }
  /// Of zeros, which carry no statistics.
  static constexpr Lineage none() { return {.weight = 0, .kind = Kind::kChange}; }

  double weight = 1;      ///< In a sum. For a model, the sum of the coefficients that made it.
  std::uint32_t age = 0;  ///< The most steps that lead up to it.
  std::uint32_t start_age = 0;  ///< Of a change, the age of the model that it starts from.
  /// The gradients that arithmetic, and not an optimizer, has added since it last travelled.
  std::uint32_t steps_by_hand = 0;
  Kind kind = Kind::kModel;
};

/// The lineage of a sum. If `statistics` is not empty, it gets the coefficients that the terms'
/// statistics have in place of `coefficients`.
Lineage lineage_of_sum(std::span<const double> coefficients, std::span<const Lineage> terms,
                       std::span<double> statistics = {});

}  // namespace starling
