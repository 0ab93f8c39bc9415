#include "models/ops/statistics.h"

#include "models/ops/aggregation.h"

namespace starling {

bool has_statistics(const Weights& numbers) { return numbers.layout().has_statistics(); }

Weights with_statistics(const Weights& numbers, const Weights& source) {
  if (source.size != numbers.size)
    throw std::invalid_argument("statistics must come from a model of the same size");
  if (!has_statistics(numbers) || source.value.id() == numbers.value.id()) return numbers;
  Lineage lineage = source.lineage;
  if (!lineage.is_change() && !numbers.lineage.is_change()) {
    lineage = numbers.lineage;
    lineage.age = source.lineage.age;
  }
  return detail::add_weights_op(*numbers.space, numbers.size, StatisticsOp{numbers.size},
                                {&numbers.value, &source.value}, lineage);
}

Weights without_statistics(const Weights& numbers) {
  Weights change = has_statistics(numbers) ? with_statistics(numbers, 0 * numbers) : numbers;
  change.lineage = Lineage::none();
  return change;
}

Weights combine_apart(const std::vector<Term>& trained, const std::vector<Term>& statistics) {
  const Weights sum = combine(trained);
  return has_statistics(sum) ? with_statistics(sum, combine(statistics)) : sum;
}

Weights scale_trained(double factor, const Weights& numbers) {
  Weights scaled = factor * numbers;
  // Only a product that counts for nothing loses the statistics.
  if (scaled.lineage.weight == 0) scaled = with_statistics(scaled, numbers);
  scaled.lineage = numbers.lineage;
  return scaled;
}

Weights as_model(const Weights& numbers, const Weights& before) {
  detail::require_size(numbers, before.size);
  const bool is_change = numbers.lineage.is_change();
  Weights model = is_change ? with_statistics(numbers, before) : numbers;
  model.lineage = (is_change ? before : numbers).lineage.settled();
  return model;
}

std::int64_t steps_by_hand(const Weights& model, const Weights& before) {
  return std::max<std::int64_t>(
      std::int64_t{model.lineage.steps_by_hand} - before.lineage.steps_by_hand, 0);
}

Weights floor_variances(const Weights& model) {
  if (!has_statistics(model)) return model;
  return apply_op(StatisticsOp{model.size, /*floors_variances=*/true}, model);
}

Weights add_change(const Weights& model, const Weights& change, double rate) {
  Weights moved = combine({{1, model}, {rate, change}});
  return rate == 0 && has_statistics(model) ? with_statistics(moved, model + change) : moved;
}

Weights refreshed(const Weights& gradient, const Weights& then, const Weights& now) {
  if (gradient.lineage.kind != Lineage::Kind::kGradient || then.value.id() == now.value.id())
    return gradient;
  const Lineage lineage = now.lineage.of_its_gradient();
  Weights fresh = gradient;
  if (has_statistics(gradient))
    fresh =
        with_statistics(gradient, combine_whole({{1, gradient}, {-1, then}, {1, now}}, lineage));
  fresh.lineage = lineage;
  return fresh;
}

Weights combine_whole(const std::vector<Term>& terms, const Lineage& lineage) {
  const Weights& first = terms.at(0).weights;
  CombineOp op{first.size};
  OpInputs inputs;
  for (const Term& term : terms) {
    detail::require_size(term.weights, first.size);
    op.coefficients.push_back(term.coefficient);
    inputs.push_back(&term.weights.value);
  }
  const Weights sum = detail::add_weights_op(*first.space, first.size, op, inputs, lineage);
  return lineage.is_change() ? sum : floor_variances(sum);
}

Weights with_measured_statistics(const Weights& model, const std::vector<Examples>& all,
                                 std::int64_t batch_size) {
  if (!has_statistics(model)) return model;
  Aggregator gaps;
  for (const Examples& examples : all) {
    for (Batches batch{.size = batch_size}; batch.first < batch.per_epoch(examples.count);
         ++batch.first) {
      gaps.add(gradient(model, examples, batch, {}),
               static_cast<double>(batch.examples_seen(examples.count)));
    }
  }
  const std::optional<Weights> gap = gaps.take();
  if (!gap) return model;
  return with_statistics(model, combine_whole({{1, model}, {-1, *gap}}, model.lineage));
}

}  // namespace starling
