// Public API.
#pragma once

#include <functional>
#include <stdexcept>
#include <vector>

#include "models/ops/handles.h"
#include "models/spec/parameter_set.h"
#include "sim/base/random.h"

namespace starling {

/// (x0, x1, ...) -> the sum of each times its coefficient
struct CombineOp {
  static constexpr OpName kOp{.code = OpCode{9}, .name = "combine", .may_be_shared = true};
  int size = 0;
  std::vector<double> coefficients;
  /// Those of the running statistics, which come from two sums. The second is of changes, and is
  /// not added to a variance that it would take below zero. Both are empty without statistics.
  std::vector<double> of_models, of_changes;
};

struct Term {
  double coefficient = 0;
  Weights weights;
};

namespace detail {

using Coefficients = boost::container::small_vector<double, 4>;

Weights sum_of(const Coefficients& coefficients, const WeightsList& terms);

}  // namespace detail

/// The terms' sum, added in order. They must be of one size. Lineage says what becomes of their
/// running statistics.
inline Weights combine(const std::vector<Term>& terms) {
  detail::Coefficients coefficients(terms.size());
  detail::WeightsList weights;
  for (const Term& term : terms) {
    coefficients[weights.size()] = term.coefficient;
    weights.push_back(&term.weights);
  }
  return detail::sum_of(coefficients, weights);
}

inline Weights mean(const std::vector<Weights>& models) {
  detail::WeightsList weights;
  for (const Weights& model : models) weights.push_back(&model);
  return detail::sum_of(detail::Coefficients(models.size(), 1 / static_cast<double>(models.size())),
                        weights);
}

/// Halving is exact, so the order cannot matter. A fixed one lets both sides of a swap share the
/// op.
inline Weights mean(const Weights& a, const Weights& b) {
  const bool is_in_order = a.value.id() <= b.value.id();
  return detail::sum_of({0.5, 0.5}, {is_in_order ? &a : &b, is_in_order ? &b : &a});
}
inline Weights operator+(const Weights& a, const Weights& b) {
  return detail::sum_of({1, 1}, {&a, &b});
}
inline Weights operator-(const Weights& a, const Weights& b) {
  return detail::sum_of({1, -1}, {&a, &b});
}
inline Weights operator*(double factor, const Weights& a) {
  return factor == 1 ? a : detail::sum_of({factor}, {&a});
}

struct DivideOp {
  static constexpr OpName kOp{OpCode{15}, "divide"};
  static constexpr bool kMovesStatistics = true;
  auto operator()(const auto& a, const auto& b) const { return a.div(b).masked_fill_(b.eq(0), 0); }
};

/// Each of `a` over its match in `b`; 0 where that is 0. Running statistics are divided only by a
/// coverage, which makes them a mean.
Weights divide(const Weights& a, const Weights& b);

/// (numbers, source) -> the same, with some stretches taken from the source
struct ReplaceOp {
  static constexpr OpName kOp{OpCode{22}, "replace"};
  static constexpr bool kMovesStatistics = true;
  struct Stretch {
    std::int64_t offset = 0;
    std::int64_t count = 0;
  };
  std::vector<Stretch> stretches;
};

inline std::vector<ReplaceOp::Stretch> stretches_of(const ParameterSet& which,
                                                    const Layout& layout) {
  std::vector<ReplaceOp::Stretch> stretches;
  for (const int place : which.blocks) {
    const Block& block = layout.blocks.at(place);
    stretches.push_back({block.offset, block.count()});
  }
  return stretches;
}

/// `numbers`, with the tensors in `which` taken from `source`.
inline Weights with_parameters(const Weights& numbers, const ParameterSet& which,
                               const Weights& source) {
  if (which.empty()) return numbers;
  return apply_op(ReplaceOp{stretches_of(which, numbers.layout())}, numbers, source);
}

/// (numbers) -> the same plus Gaussian noise
struct NoiseOp {
  static constexpr OpName kOp{OpCode{20}, "noise"};
  int size = 0;
  double deviation = 0;
  RandomKey key = 0;
  bool has_full_precision = false;  ///< The uniform draws under it have 53 bits, and not 24.
};

/// Adds Gaussian noise to the trained numbers. It is made of 24-bit draws, so it never exceeds 5.8
/// deviations.
inline Weights add_noise(const Weights& numbers, double deviation, RandomKey key) {
  return apply_op(NoiseOp{numbers.size, deviation, key}, numbers);
}

/// The same from 53-bit draws in float64, whose tails reach 8.6 deviations.
inline Weights add_full_precision_noise(const Weights& numbers, double deviation, RandomKey key) {
  return apply_op(NoiseOp{numbers.size, deviation, key, /*has_full_precision=*/true}, numbers);
}

/// Makes one vector of many from other ops. Each term's coefficient is its weight.
struct OwnAggregation {
  static constexpr bool kIsNoArgument = true;
  std::function<Weights(const std::vector<Term>&)> aggregate;
};

/// (x0, x1, ...) -> the robust average of those that are finite, which must be most of them
struct AggregationRule {
  static constexpr OpName kOp{.code = OpCode{16}, .name = "aggregate", .outvotes_diverged = true};
  enum class Kind : std::uint8_t { kMean, kTrimmedMean, kKrum, kOwn };
  Kind kind = Kind::kMean;
  double share = 0;    ///< To trim at each end, or taken to be faulty.
  OwnAggregation own;  ///< For kOwn.
};

/// (numbers, [source]) -> the same, with the running statistics of the source
struct StatisticsOp {
  static constexpr OpName kOp{OpCode{21}, "statistics"};
  int size = 0;
  bool floors_variances = false;  ///< Those below zero become zero.
};

using ArithmeticOps =
    OpList<CombineOp, DivideOp, ReplaceOp, NoiseOp, AggregationRule, StatisticsOp>;

}  // namespace starling
