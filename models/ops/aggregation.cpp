#include "models/ops/aggregation.h"

namespace starling {

AggregatorRegistry builtin_aggregators() {
  using enum AggregationRule::Kind;
  const char* yin =
      "Yin, Chen, Ramchandran and Bartlett, Byzantine-robust distributed learning, ICML 2018";
  constexpr Range kMinority{.max = 0.5, .open_max = true};
  AggregatorRegistry registry("aggregator");
  registry.add({"mean", "The mean, with the strategy's weights."},
               [](const Settings&) { return AggregationRule{}; });
  registry.add(
      {"median", "Each coordinate's median; of an even count, the mean of the middle two.", yin},
      [](const Settings&) { return AggregationRule{kTrimmedMean, 0.5}; });
  registry.add(
      {"trimmed-mean",
       "Each coordinate's mean without its floor(share n) lowest and as many highest values. Of "
       "three or more it drops at least one a side, unless the share is 0.",
       yin,
       {{"share", Type::kNumber, "0.2", "To drop at each end.", kMinority}}},
      [](const Settings& settings) {
        return AggregationRule{kTrimmedMean, settings.number("share")};
      });
  registry.add(
      {"krum",
       "The one vector with the least sum of squared distances to its n - f - 2 nearest (at least "
       "one), where f = floor(share n).",
       "Blanchard, El Mhamdi, Guerraoui and Stainer, Machine learning with adversaries, NeurIPS "
       "2017",
       {{"share", Type::kNumber, "0.2", "Taken to be faulty.", kMinority}}},
      [](const Settings& settings) { return AggregationRule{kKrum, settings.number("share")}; });
  return registry;
}

void Aggregator::add(const Weights& numbers, double weight) {
  if (weight <= 0) return;
  ++count_;
  total_weight_ += weight;
  held_.push_back({weight, numbers});
  // A mean is folded as it goes, so that its terms need not all be in memory.
  if (rule_.kind == AggregationRule::Kind::kMean &&
      std::ssize(held_) >= numbers.space->terms_in_a_fold)
    fold();
}

void Aggregator::fold() {
  for (Term& term : held_) term.coefficient /= total_weight_;
  held_ = {{total_weight_, combine(held_)}};
}

std::optional<Weights> Aggregator::take() {
  if (held_.empty()) return std::nullopt;
  if (held_.size() > 1 && rule_.kind == AggregationRule::Kind::kMean) fold();
  Weights result = held_.front().weights;
  if (rule_.kind == AggregationRule::Kind::kOwn) {
    result = rule_.own.aggregate(held_);
  } else if (held_.size() > 1) {
    OpInputs inputs;
    std::vector<Lineage> lineages;
    for (const Term& term : held_) {
      inputs.push_back(&term.weights.value);
      lineages.push_back(term.weights.lineage.settled());
    }
    const Lineage lineage = lineage_of_sum(std::vector(held_.size(), 1.0), lineages).settled();
    result = detail::add_weights_op(*result.space, result.size, rule_, inputs, lineage);
  }
  *this = Aggregator(rule_);
  return result;
}

}  // namespace starling
