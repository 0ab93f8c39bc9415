#include "models/optimizer.h"

#include <array>
#include <utility>

namespace starling {

Weights Optimizer::apply(const Weights& model, const Weights& gradient, double gain) {
  if (gradient.size != model.size) {
    throw std::invalid_argument("a gradient must have its model's size; widen it first");
  }
  return update(model, next_steps(model.size, 1, gain), {&model.value, &gradient.value});
}

Weights Optimizer::train(const Weights& model, const Examples& examples, const Batches& batches,
                         const Loss& loss, double gain, const Correction& correction) {
  if (examples.count == 0 || batches.count == 0) return model;
  const TrainOp op{{model.size, loss, batches, examples.count},
                   next_steps(model.size, batches.count, gain),
                   correction.offset.has_value(),
                   correction.hook,
                   correction.hook_arguments.words()};
  OpInputs inputs{&model.value, &examples.value};
  if (correction.offset) inputs.push_back(&correction.offset->value);
  return update(model, op, std::move(inputs));
}

Weights Optimizer::widen(const Weights& gradient, const SubModel& cut, Fill fill) const {
  if (cut.is_whole() || fill == Fill::kZero || !state_ || rule_.moment_scale() == 0) {
    return embed(gradient, cut);
  }
  if (gradient.size != cut.size) throw std::invalid_argument("the gradient is of another size");
  return detail::add_weights_op(*gradient.space, cut.whole_size, FillOp{cut, rule_.moment_scale()},
                                {&gradient.value, &state_});
}

void Optimizer::grow(const Weights& grown, int old_size) {
  if (!state_) return;
  state_ = detail::add_op(*grown.space, GrowStateOp{{grown.size, old_size, 0, true}}, {&state_},
                          grown.space->bytes(grown.size) * rule_.state_vectors());
}

ApplyOp Optimizer::next_steps(int size, std::int64_t steps, double gain) {
  ApplyOp op{size, rule_, std::exchange(steps_, steps_ + steps)};
  op.rule.lr *= gain;  // Every rule's change is proportional to lr, and no state depends on it.
  return op;
}

template <class Op>
Weights Optimizer::update(const Weights& model, const Op& op, OpInputs inputs) {
  if (state_) inputs.push_back(&state_);
  const std::int64_t model_bytes = model.space->bytes(model.size);
  const std::array bytes{model_bytes, model_bytes * rule_.state_vectors()};
  const std::size_t count = bytes[1] > 0 ? 2 : 1;
  std::array<Value, 2> outputs;
  detail::add_op(*model.space, op, inputs, std::span(bytes).first(count),
                 std::span(outputs).first(count));
  state_ = std::move(outputs[1]);
  return {std::move(outputs[0]), model.size, model.space};
}

}  // namespace starling
