#include "models/ops/ops.h"

#include "models/ops/statistics.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

template <class... Ops>
bool add_names(OpList<Ops...> /*ops*/) {
  (op_table().add(Ops::kOp), ...);
  return true;
}

const bool kOpsAreNamed = add_names(kBuiltinOps);

}  // namespace

void detail::require_size(const Weights& weights, int size) {
  if (weights.size == size) return;
  if (weights.size < 0 || size < 0)
    throw std::invalid_argument("a tensor was used where numbers of another length belong");
  throw std::invalid_argument(
      text("weights of size {} were used as size {}; models of different widths or architectures "
           "cannot be mixed",
           weights.size, size));
}

Weights detail::sum_of(const Coefficients& coefficients, const WeightsList& terms) {
  if (terms.empty()) throw std::invalid_argument("there is nothing to combine");
  const Weights& first = *terms.front();
  OpInputs inputs;
  boost::container::small_vector<Lineage, 4> lineages;
  for (const Weights* term : terms) {
    require_size(*term, first.size);
    inputs.push_back(&term->value);
    lineages.push_back(term->lineage);
  }
  CombineOp op{first.size};
  if (!first.space->dataflow->is_dry())
    op.coefficients.assign(coefficients.begin(), coefficients.end());
  if (first.layout().has_statistics())
    op.of_models = op.of_changes = std::vector(terms.size(), 0.0);
  const Lineage lineage = lineage_of_sum({coefficients.data(), coefficients.size()},
                                         {lineages.data(), lineages.size()}, op.of_models);
  for (std::size_t i = 0; i < op.of_models.size() && !lineage.is_change(); ++i) {
    if (lineages[i].is_change()) std::swap(op.of_models[i], op.of_changes[i]);
  }
  return add_weights_op(*first.space, first.size, op, inputs, lineage);
}

Weights detail::with_statistics_of_inputs(Weights result, const WeightsList& inputs) {
  if (inputs.size() < 2) return result;
  // An op's inputs count alike, whatever they were multiplied by on their way to it.
  Coefficients coefficients;
  std::vector<Lineage> lineages;
  for (const Weights* input : inputs) {
    coefficients.push_back(input->lineage.weight != 0 ? 1 / input->lineage.weight : 0);
    lineages.push_back(input->lineage);
  }
  Lineage lineage = lineage_of_sum({coefficients.data(), coefficients.size()}, lineages).settled();
  if (!lineage.is_change()) lineage.kind = Lineage::Kind::kUnknown;
  if (result.layout().has_statistics())
    result = with_statistics(result, sum_of(coefficients, inputs));
  result.lineage = lineage;
  return result;
}

Weights divide(const Weights& a, const Weights& b) {
  const Weights quotient = apply_op(DivideOp{}, a, b);
  return b.lineage.kind == Lineage::Kind::kCoverage ? quotient : with_statistics(quotient, a);
}

}  // namespace starling
