#include "models/ops.h"

#include <algorithm>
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

Weights gradient(const Weights& model, const Examples& examples, const Batches& batch,
                 const Loss& loss) {
  if (examples.count == 0) throw std::invalid_argument("a gradient needs at least one example");
  return weights_op(*model.space, model.size, OpCode::kGradient,
                    OpArguments::of(GradientOp{model.size, loss, batch, examples.count}),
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

Weights overwrite(const Weights& rest, const Weights& part, const SubModel& cut) {
  require_size(rest, cut.whole_size);
  require_size(part, cut.size);
  if (cut.is_whole()) return part;
  return weights_op(*part.space, cut.whole_size, OpCode::kFill, OpArguments::of(FillOp{cut, 1}),
                    {part.value, rest.value});
}

Weights coverage(const ModelSpace& space, const SubModel& cut) {
  return weights_op(space, cut.whole_size, OpCode::kCoverage, OpArguments::of(cut), {});
}

Weights grow(const Weights& model, int size) {
  return weights_op(*model.space, size, OpCode::kGrow,
                    OpArguments::of(SubModel{size, model.size, 0, true}), {model.value});
}

Weights transmit(const Weights& numbers, const Encoding& encoding, RandomKey key) {
  const ModelSpace& space = *numbers.space;
  const bool lossless = encoding.is_floating() && encoding.bits >= std::max(space.number_bits, 32);
  if (lossless && !space.pack_messages) return numbers;
  return weights_op(space, numbers.size, OpCode::kTransmit,
                    OpArguments::of(TransmitOp{numbers.size, encoding, key}), {numbers.value});
}

Weights combine(const std::vector<Term>& terms) {
  if (terms.empty()) throw std::invalid_argument("there is nothing to combine");
  const Weights& first = terms.front().weights;
  CombineOp op{.size = first.size};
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

Weights divide(const Weights& a, const Weights& b) {
  require_size(b, a.size);
  return weights_op(*a.space, a.size, OpCode::kDivide, {}, {a.value, b.value});
}

Weights add_noise(const Weights& numbers, double deviation, RandomKey key) {
  return weights_op(*numbers.space, numbers.size, OpCode::kNoise,
                    OpArguments::of(NoiseOp{numbers.size, deviation, key}), {numbers.value});
}

Weights add_full_precision_noise(const Weights& numbers, double deviation, RandomKey key) {
  const NoiseOp op{numbers.size, deviation, key, /*has_full_precision=*/true};
  return weights_op(*numbers.space, numbers.size, OpCode::kNoise, OpArguments::of(op),
                    {numbers.value});
}

Examples shard(const ModelSpace& space, const ShardOp& which, std::int64_t count) {
  return {space.graph->add(OpCode::kShard, OpArguments::of(which), {}, {4 * count}).front(), count};
}

Examples join(const ModelSpace& space, const Examples& a, const Examples& b) {
  const std::int64_t count = a.count + b.count;
  return {space.graph->add(OpCode::kJoin, {}, {a.value, b.value}, {4 * count}).front(), count};
}

Value evaluate(const Weights& model, std::vector<Labels> label_sets, int user) {
  const EvaluateOp op{model.size, std::move(label_sets), user};
  return model.space->graph->add(OpCode::kEvaluate, OpArguments::of(op), {model.value}, {0})
      .front();
}

Value mean_loss(const Weights& model, const Examples& examples) {
  return model.space->graph
      ->add(OpCode::kLoss, OpArguments::of(LossOp{model.size, examples.count}),
            {model.value, examples.value}, {0})
      .front();
}

Value squared_distance(const Weights& a, const Weights& b) {
  require_size(b, a.size);
  return a.space->graph->add(OpCode::kDistance, {}, {a.value, b.value}, {0}).front();
}

std::vector<double> read_numbers(const Weights& weights) {
  Graph& graph = *weights.space->graph;
  const Value copy = graph.add(OpCode::kExport, {}, {weights.value}, {8 * weights.count()}).front();
  return std::any_cast<const std::vector<double>&>(graph.read(copy));
}

}  // namespace starling
