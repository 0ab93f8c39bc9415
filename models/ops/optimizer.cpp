#include "models/ops/optimizer.h"

#include "models/ops/functions.h"
#include "models/ops/statistics.h"

#include <array>
#include <utility>

namespace starling {

namespace {

Weights filled_from(const Value& moment, double scale, const Weights& gradient,
                    const SubModel& cut) {
  if (gradient.size != cut.size) throw std::invalid_argument("the gradient is of another size");
  return detail::add_weights_op(*gradient.space, cut.whole_size, FillOp{cut, scale},
                                {&gradient.value, &moment}, gradient.lineage);
}

}  // namespace

Weights Correction::applied_to(Weights gradient, const Weights& model) const {
  const Weights plain = gradient;
  if (offset) gradient = gradient + *offset;
  if (hook != OpCode{}) {
    gradient.value = model.space->dataflow
                         ->add(op_table().at(hook).code, hook_arguments,
                               {model.value, gradient.value}, {model.space->bytes(model.size)})
                         .front();
  }
  gradient = with_statistics(gradient, plain);
  gradient.lineage = plain.lineage;
  return gradient;
}

Weights Optimizer::apply(const Weights& model, const Weights& gradient, double gain) {
  if (gradient.size != model.size) {
    throw std::invalid_argument("a gradient must have its model's size; widen it first");
  }
  ApplyOp op = steps_after(steps_++, model.size, gain);
  const double share = model.lineage.share_of(gradient.lineage);
  if (has_statistics(model)) op.rule.statistics_rate = -share;
  OpInputs inputs{&model.value, &gradient.value};
  Weights stepped = update(model, inputs, [&] { return op; });
  if (share != 0) stepped.lineage.age = gradient.lineage.age;
  // What an op has made of weights and their gradient holds the statistics themselves.
  const bool has_newer = !gradient.lineage.is_change() && gradient.lineage.age > model.lineage.age;
  return has_newer ? with_statistics(stepped, gradient) : stepped;
}

Weights Optimizer::train(const Weights& model, const Examples& examples, const Batches& batches,
                         const Loss& loss, double gain, const Correction& correction) {
  sums_.reset();
  if (examples.count == 0 || batches.count == 0) return model;
  OpInputs inputs{&model.value, &examples.value};
  if (loss.objective) {
    detail::require_size(model, published_function(loss.objective->function)->models.at(0));
    loss.objective->add_handles_to(inputs);
    sums_ = std::make_shared<std::vector<Tensor>>(
        detail::further_results(*loss.objective, *model.space, std::nullopt));
  }
  if (correction.offset) inputs.push_back(&correction.offset->value);
  const std::int64_t steps_before = std::exchange(steps_, steps_ + batches.count);
  Weights trained = update(
      model, inputs,
      [&] {
        return TrainOp{{model.size, loss, batches, examples.count},
                       steps_after(steps_before, model.size, gain),
                       correction.offset.has_value(),
                       correction.hook,
                       correction.hook_arguments.words()};
      },
      sums_ ? std::span(*sums_) : std::span<Tensor>());
  trained.lineage = model.lineage.trained(batches.count);
  return trained;
}

const std::vector<Tensor>& Optimizer::sums() const {
  static const std::vector<Tensor> none;
  return sums_ ? *sums_ : none;
}

Optimizer Optimizer::in_round(std::int64_t round) {
  Optimizer next = *this;
  next.rule_ = rule_.in_round(round);
  next.keeper_ = this;
  return next;
}

Weights Optimizer::widen(const Weights& gradient, const SubModel& cut, Fill fill) {
  if (fill == Fill::kMomentum && rule_.moment_scale() == 0)
    return widen_by_own_moment(gradient, cut);
  if (cut.is_whole() || fill == Fill::kZero || !state_) return embed(gradient, cut);
  return filled_from(state_, rule_.moment_scale(), gradient, cut);
}

/// The moment decays as Adam's does by default.
Weights Optimizer::widen_by_own_moment(const Weights& gradient, const SubModel& cut) {
  constexpr double kDecay = 0.9;
  Weights whole = own_moment_ && !cut.is_whole() ? filled_from(own_moment_, 1, gradient, cut)
                                                 : embed(gradient, cut);
  std::vector<Term> terms{{1 - kDecay, whole}};
  if (own_moment_)
    terms.push_back({kDecay, {own_moment_, whole.size, whole.space, Lineage::none()}});
  own_moment_ = without_statistics(combine(terms)).value;
  return whole;
}

void Optimizer::grow(const Weights& grown, int old_size) {
  own_moment_ = {};
  if (!state_) return;
  state_ = detail::add_op(*grown.space, GrowStateOp{{grown.size, old_size, 0, true}}, {&state_},
                          grown.space->bytes(grown.size) * rule_.state_vectors());
}

ApplyOp Optimizer::steps_after(std::int64_t steps_before, int size, double gain) const {
  ApplyOp op{size, rule_, steps_before};
  op.rule.lr *= gain;  // Every rule's change is proportional to lr, and no state depends on it.
  return op;
}

template <class MakeOp>
Weights Optimizer::update(const Weights& model, OpInputs& inputs, const MakeOp& make_op,
                          std::span<Tensor> sums) {
  if (state_) inputs.push_back(&state_);
  const std::int64_t model_bytes = model.space->bytes(model.size);
  const std::array bytes{model_bytes, model_bytes * rule_.state_vectors()};
  std::array<Value, 2> both;
  const std::span outputs = std::span(both).first(bytes[1] > 0 ? 2 : 1);
  const std::span used = std::span(bytes).first(outputs.size());
  if (sums.empty()) {
    detail::add_op(*model.space, make_op, inputs, used, outputs);
  } else {
    std::ranges::move(detail::add_op_with_tensors(*model.space, make_op, inputs,
                                                  {used.begin(), used.end()}, sums),
                      both.begin());
  }
  state_ = std::move(both[1]);
  if (keeper_ != nullptr) {
    keeper_->state_ = state_;
    keeper_->steps_ = steps_;
  }
  return {std::move(both[0]), model.size, model.space, model.lineage};
}

}  // namespace starling
