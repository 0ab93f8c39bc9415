// Public API.
#pragma once

#include <vector>

#include <array>

#include "models/ops/training.h"

// These have a namespace of their own, since plug-ins often have a ClipOp too.

namespace starling::protection {

/// (numbers) -> the same, scaled down to a norm of `limit` if they are longer
struct ClipOp {
  static constexpr OpName kOp{OpCode{26}, "clip"};
  double limit = 0;

  auto operator()(const auto& numbers) const {
    return numbers.div(numbers.square().sum().sqrt().div(limit).clamp_min(1));
  }
};

inline Weights clipped(const Weights& numbers, double limit) {
  return apply_op(ClipOp{limit}, numbers);
}

/// (weights, examples) -> the sum of the gradients of a Poisson sample of the examples, each scaled
/// down to a norm of `limit` if it is longer
struct ClippedGradientsOp {
  static constexpr OpName kOp{OpCode{27}, "clipped_gradients"};
  int size = 0;
  Loss loss;  ///< Its l2 must be 0.
  double limit = 0;
  double share = 0;  ///< Each example's chance to be in the sample.
  RandomKey key = 0;
  std::int64_t first = 0;  ///< It samples from the examples in the places from this to `end`.
  std::int64_t end = 0;
};

/// Streams of whole numbers modulo 2³², one for each parameter. Two devices that share a key hide
/// their vectors if one adds its stream and the other subtracts it, and yet the sum is unchanged.
struct Masks {
  std::vector<RandomKey> added, subtracted;
};

/// How a client turns its change into whole numbers, and hides them.
struct Masking {
  double range = 0;  ///< Numbers must lie between plus and minus this.
  double scale = 0;  ///< They are then multiplied by this, and rounded.
  /// Rounding then cannot lengthen a clipped vector. Otherwise it is random, and has no bias.
  bool rounds_towards_zero = false;
  RandomKey rounding_key = 0;
  Masks masks;
  bool cuts_off = false;  ///< A number beyond the range is cut off there. Otherwise the run fails.
};

/// (numbers) -> std::vector<double> of how many lie beyond plus and minus `range`
struct CountBeyondOp {
  static constexpr OpName kOp{OpCode{32}, "count_beyond"};
  double range = 0;
};

inline Value count_beyond(const Weights& numbers, double range) {
  return detail::add_op(*numbers.space, CountBeyondOp{range}, {&numbers.value}, 0);
}

/// (numbers) -> masked whole numbers, which only the next two ops can read
struct MaskOp {
  static constexpr OpName kOp{OpCode{28}, "mask"};
  Masking masking;
};

/// (masked, masked) -> their sum modulo 2³²
struct MaskedSumOp {
  static constexpr OpName kOp{OpCode{29}, "masked_sum"};
};

/// (masked) -> numbers: it applies the masks, reads each result as signed, and multiplies it
struct UnmaskOp {
  static constexpr OpName kOp{OpCode{30}, "unmask"};
  Masks masks;
  double factor = 0;
};

/// Masked numbers are held in 64 bits.
template <class Op>
Weights add_masked_op(const Weights& like, const Op& op, const OpInputs& inputs) {
  return {detail::add_op(*like.space, op, inputs, 8 * like.count()), like.size, like.space,
          like.lineage};
}

inline Weights masked(const Weights& numbers, const Masking& masking) {
  return add_masked_op(numbers, MaskOp{masking}, {&numbers.value});
}

inline Weights masked_sum(const Weights& a, const Weights& b) {
  detail::require_size(b, a.size);
  Weights sum = add_masked_op(a, MaskedSumOp{}, {&a.value, &b.value});
  sum.lineage = lineage_of_sum(std::array{1.0, 1.0}, std::array{a.lineage, b.lineage}).settled();
  return sum;
}

inline Weights unmasked(const Weights& sum, const Masks& masks, double factor) {
  return apply_op(UnmaskOp{masks, factor}, sum);
}

using PrivacyOps = OpList<ClipOp, ClippedGradientsOp, MaskOp, MaskedSumOp, UnmaskOp, CountBeyondOp>;

}  // namespace starling::protection
