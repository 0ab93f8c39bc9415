#include "models/ops.h"

#include "sim/text/strings.h"

namespace starling {
namespace {

void require_size(const Weights& weights, int size) {
  if (weights.size == size) return;
  throw std::invalid_argument(text("weights of size {} were used as size {}", weights.size, size));
}

}  // namespace

Weights weights_op(const ModelSpace& space, int size, OpCode code, OpArguments arguments,
                   const std::vector<Value>& inputs) {
  return {space.graph->add(code, std::move(arguments), inputs, {space.bytes(size)}).front(), size,
          &space};
}

Weights gradient(const Weights& model, const Examples& examples, const Batches& batch, double l2) {
  if (examples.count == 0) throw std::invalid_argument("a gradient needs at least one example");
  return weights_op(*model.space, model.size, OpCode::kGradient,
                    OpArguments::of(GradientOp{{model.size, l2}, batch}),
                    {model.value, examples.value});
}

Weights extract(const Weights& model, const SubModel& cut) {
  require_size(model, cut.whole_size);
  if (cut.is_whole()) return model;
  return weights_op(*model.space, cut.size, OpCode::kExtract, OpArguments::of(ExtractOp{cut}),
                    {model.value});
}

Weights embed(const Weights& part, const SubModel& cut) {
  require_size(part, cut.size);
  if (cut.is_whole()) return part;
  return weights_op(*part.space, cut.whole_size, OpCode::kFill, OpArguments::of(FillOp{cut, 0}),
                    {part.value});
}

Weights transmit(const Weights& numbers, const Encoding& encoding) {
  const ModelSpace& space = *numbers.space;
  const bool lossless = !encoding.is_quantized() && encoding.bits >= space.number_bits;
  if (lossless && !space.pack_messages) return numbers;
  return weights_op(space, numbers.size, OpCode::kTransmit, OpArguments::of(TransmitOp{encoding}),
                    {numbers.value});
}

Weights combine(const std::vector<Term>& terms) {
  if (terms.empty()) throw std::invalid_argument("there is nothing to combine");
  const Weights& first = terms.front().weights;
  CombineOp op;
  std::vector<Value> inputs;
  for (const Term& term : terms) {
    require_size(term.weights, first.size);
    op.coefficients.push_back(term.coefficient);
    inputs.push_back(term.weights.value);
  }
  return weights_op(*first.space, first.size, OpCode::kCombine, OpArguments::of(op), inputs);
}

Weights mean(const std::vector<Weights>& models) {
  std::vector<Term> terms;
  terms.reserve(models.size());
  for (const Weights& model : models) {
    terms.push_back({1 / static_cast<double>(models.size()), model});
  }
  return combine(terms);
}

void RunningMean::add(const Weights& model, double weight) {
  if (weight <= 0) return;
  total_weight_ += weight;
  const double share = weight / total_weight_;
  mean_ = mean_ ? combine({{1 - share, *mean_}, {share, model}}) : model;
}

Value evaluate(const Weights& model, std::vector<Labels> label_sets) {
  const EvaluateOp op{model.size, std::move(label_sets)};
  return model.space->graph->add(OpCode::kEvaluate, OpArguments::of(op), {model.value}, {0})
      .front();
}

std::vector<double> read_numbers(const Weights& weights) {
  Graph& graph = *weights.space->graph;
  const Value copy = graph.add(OpCode::kExport, {}, {weights.value}, {8 * weights.count()}).front();
  return std::any_cast<const std::vector<double>&>(graph.read(copy));
}

}  // namespace starling
