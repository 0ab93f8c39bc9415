// Public API.
#pragma once

#include <functional>
#include <optional>
#include "models/ops/ops.h"
#include "sim/settings/registry.h"

namespace starling {

using AggregatorRegistry = Registry<std::function<AggregationRule(const Settings&)>>;

AggregatorRegistry builtin_aggregators();

/// Makes one vector of many, by a rule. Of the built-in ones, only the mean heeds their weights.
class Aggregator {
 public:
  explicit Aggregator(AggregationRule rule = {}) : rule_(std::move(rule)) {}

  /// One with no weight is left out.
  void add(const Weights& numbers, double weight = 1);
  int count() const { return count_; }
  double total_weight() const { return total_weight_; }
  /// Gives the result and starts again. Empty if nothing was added.
  std::optional<Weights> take();

 private:
  void fold();

  AggregationRule rule_;
  std::vector<Term> held_;
  int count_ = 0;
  double total_weight_ = 0;
};

}  // namespace starling
