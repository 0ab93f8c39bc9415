#include "models/optimizer.h"

#include <utility>
#include <vector>

namespace starling {

Weights Optimizer::apply(const Weights& model, const Weights& gradient, double gain) {
  if (gradient.size != model.size) {
    throw std::invalid_argument("a gradient must have its model's size; widen it first");
  }
  return update(model, OpCode::kApply, OpArguments::of(next_steps(model.size, 1, gain)),
                {model.value, gradient.value});
}

Weights Optimizer::train(const Weights& model, const Examples& examples, const Batches& batches,
                         const Loss& loss, double gain, const Correction& correction) {
  if (examples.count == 0 || batches.count == 0) return model;
  const TrainOp op{{model.size, loss, batches, examples.count},
                   next_steps(model.size, batches.count, gain),
                   correction.offset.has_value(),
                   correction.hook,
                   correction.hook_arguments.words()};
  std::vector<Value> inputs{model.value, examples.value};
  if (correction.offset) inputs.push_back(correction.offset->value);
  return update(model, OpCode::kTrain, OpArguments::of(op), std::move(inputs));
}

Weights Optimizer::widen(const Weights& gradient, const SubModel& cut, Fill fill) const {
  if (cut.is_whole() || fill == Fill::kZero || !state_ || rule_.moment_scale() == 0) {
    return embed(gradient, cut);
  }
  if (gradient.size != cut.size) throw std::invalid_argument("the gradient is of another size");
  return weights_op(*gradient.space, cut.whole_size, OpCode::kFill,
                    OpArguments::of(FillOp{cut, rule_.moment_scale()}), {gradient.value, state_});
}

void Optimizer::grow(const Weights& grown, int old_size) {
  if (!state_) return;
  const OpArguments cut = OpArguments::of(SubModel{grown.size, old_size, 0, true});
  state_ = grown.space->graph
               ->add(OpCode::kGrowState, cut, {state_},
                     {grown.space->bytes(grown.size) * rule_.state_vectors()})
               .front();
}

ApplyOp Optimizer::next_steps(int size, std::int64_t steps, double gain) {
  ApplyOp op{size, rule_, std::exchange(steps_, steps_ + steps)};
  op.rule.lr *= gain;  // Every rule's change is proportional to lr, and no state depends on it.
  return op;
}

Weights Optimizer::update(const Weights& model, OpCode code, OpArguments arguments,
                          std::vector<Value> inputs) {
  if (state_) inputs.push_back(state_);
  std::vector<std::int64_t> bytes{model.space->bytes(model.size)};
  if (rule_.state_vectors() > 0) bytes.push_back(bytes.front() * rule_.state_vectors());
  const std::vector<Value> outputs =
      model.space->graph->add(code, std::move(arguments), inputs, bytes);
  if (outputs.size() > 1) state_ = outputs[1];
  return {outputs[0], model.size, model.space};
}

}  // namespace starling
