#include "models/statistics.h"

#include "models/aggregation.h"

namespace starling {

bool has_statistics(const Weights& numbers) { return numbers.layout().has_statistics(); }

Weights with_statistics(const Weights& numbers, const Weights& source) {
  if (source.size != numbers.size)
    throw std::invalid_argument("statistics must come from a model of the same size");
  if (!has_statistics(numbers) || source.value.id() == numbers.value.id()) return numbers;
  return apply_op(StatisticsOp{numbers.size}, numbers, source);
}

Weights without_statistics(const Weights& numbers) {
  return has_statistics(numbers) ? with_statistics(numbers, 0 * numbers) : numbers;
}

Weights combine_apart(const std::vector<Term>& trained, const std::vector<Term>& statistics) {
  const Weights sum = combine(trained);
  return has_statistics(sum) ? with_statistics(sum, combine(statistics)) : sum;
}

Weights scale_trained(double factor, const Weights& numbers) {
  return with_statistics(factor * numbers, numbers);
}

Weights floor_variances(const Weights& model) {
  if (!has_statistics(model)) return model;
  return apply_op(StatisticsOp{model.size, /*floors_variances=*/true}, model);
}

Weights add_change(const Weights& model, const Weights& change, double rate) {
  return floor_variances(
      rate == 1 ? model + change
                : combine_apart({{1, model}, {rate, change}}, {{1, model}, {1, change}}));
}

Weights refreshed(const Weights& gradient, const Weights& then, const Weights& now) {
  if (!has_statistics(gradient) || then.value.id() == now.value.id()) return gradient;
  return with_statistics(gradient, combine({{1, gradient}, {-1, then}, {1, now}}));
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
  return gap ? floor_variances(with_statistics(model, model - *gap)) : model;
}

}  // namespace starling
