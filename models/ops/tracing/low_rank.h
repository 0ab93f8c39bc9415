// Public API.
#pragma once

#include <string>
#include <vector>

#include "models/ops/tensors.h"

namespace starling {

/// The pairs of matrices in a model whose products B A are low-rank, as LoRA's are. A has a row and
/// B a column for each component.
class LowRankPairs {
 public:
  struct Pair {
    ParameterSet a, b;
  };

  /// The keys `ranks`, `factor_a` and `factor_b`.
  static Schema parameters();
  /// A model that has no pair, or one whose shapes do not fit, is a std::invalid_argument.
  LowRankPairs(const Layout& layout, const Settings& settings);

  const std::vector<Pair>& pairs() const { return pairs_; }
  /// The first components of each pair, as many as a device's rank, and all the other tensors.
  ModelPart part_for(DeviceId device) const;

 private:
  const Layout* layout_;
  std::vector<Pair> pairs_;
  std::vector<double> ranks_;
};

/// B and A, of as many components as each of those given, whose product is nearest to the weighted
/// mean of the given products. A's rows are orthonormal, and the strongest component comes first.
std::vector<Tensor> nearest_low_rank(const std::vector<Tensor>& bs, const std::vector<Tensor>& as,
                                     const std::vector<double>& weights);

}  // namespace starling
