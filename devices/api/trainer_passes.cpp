// What a trainer computes besides steps of its optimizer.
#include "devices/api/trainer.h"

#include "devices/api/participant.h"
#include "devices/api/safeguard.h"

namespace starling {
namespace {

Expr values_at(ModelExpr model, const BatchExpr& batch, const std::string& place) {
  return model.until(place, batch.x);
}

std::int64_t examples_in_a_pass(const Loss& loss, const Batch& batch) {
  if (!loss.objective) return batch.count();
  return published_function(loss.objective->function)->examples_in_a_pass(batch.count());
}

}  // namespace

Examples Trainer::public_examples() const {
  const ModelSpace& space = *own_model_->space;
  const std::int64_t count = space.data != nullptr ? space.data->count_in(kPublicSet) : 0;
  if (count == 0)
    throw std::invalid_argument("it needs public examples; give data.public, such as 0.1");
  return shard(space, {.set = kPublicSet}, count);
}

Batch Trainer::next_batch() {
  if (examples_.count == 0) throw std::invalid_argument("it has no examples to take a batch of");
  // It is taken as one that several steps share, which a safeguard may refuse.
  return {examples(), take_batches(2, false, 2).step(0)};
}

Examples Trainer::examples_in(const Batch& batch) const {
  return batch.examples.value ? batch.examples : shard(*own_model_->space, {.set = kNoExamples}, 0);
}

Task<Gradients> Trainer::differentiate(Weights model, Batch batch, GradientOptions options) {
  const Loss loss = completed({options.has_l2 ? train_->l2 : 0}, options.objective, model);
  const std::int64_t seen = examples_in_a_pass(loss, batch);
  double flops = flops_of_steps(model.layout(), loss, 1, seen);
  if (options.follows_forward) {
    flops -= loss.objective ? flops_of(*loss.objective, *model.space, true).forward.of(1, seen)
                            : static_cast<double>(seen * model.layout().forward_flops);
  }
  co_await compute_for(time_of(model.layout(), steps_per_epoch({{}, seen}), seen, flops), flops);
  co_return gradients(model, {examples_in(batch), batch.step}, loss);
}

Task<std::vector<Tensor>> Trainer::run_forward(Weights model, Batch batch, BoundFunction function,
                                               ForwardOp op) {
  op.pass = {model.size, completed({}, function, model), batch.step, batch.examples.count};
  const std::int64_t seen = examples_in_a_pass(op.pass.loss, batch);
  const double flops =
      flops_of(*op.pass.loss.objective, *model.space, op.is_training).forward.of(1, seen);
  co_await compute_for(time_of(model.layout(), steps_per_epoch({{}, seen}), seen, flops), flops);
  co_return forward(model, examples_in(batch), op);
}

Task<std::vector<Tensor>> Trainer::compute(Weights model, Batch batch, BoundFunction function,
                                           bool is_training) {
  return run_forward(std::move(model), std::move(batch), std::move(function),
                     {.is_training = is_training});
}

Task<Tensor> Trainer::outputs(Weights model, Examples examples, std::string place) {
  const ForwardOp op{.is_per_example = !model.layout().graph->stages};
  const Batch all{examples};
  const std::vector<Tensor> made =
      co_await run_forward(model, all, objective_of(values_at, place), op);
  co_return made.front();
}

// NOLINTBEGIN(cppcoreguidelines-avoid-reference-coroutine-parameters): the caller awaits it.
Task<Weights> Trainer::train_eagerly(Weights model, std::int64_t steps, std::string call,
                                     Value& state) {
  const ModelSpace& space = *model.space;
  const EagerFitOp op{
      {model.size, {.flip_labels = flips_labels_}, take_batches(steps), examples_.count},
      std::move(call)};
  OpInputs inputs{&model.value, &examples().value};
  if (state) inputs.push_back(&state);
  const std::array<std::int64_t, 3> bytes{space.bytes(model.size), 0, 0};
  std::array<Value, 3> made;
  detail::add_op(space, [&]() -> const EagerFitOp& { return op; }, inputs, bytes, made);
  const std::vector<double> spent = owner_->read_numbers(LazyNumber(made[2]));
  const auto taken = static_cast<std::int64_t>(spent.at(0));
  co_await compute_for(
      time_of(model.layout(), taken, static_cast<std::int64_t>(spent.at(1)), spent.at(2)),
      spent.at(2));
  count_steps(taken);
  state = made[1];
  co_return Weights{made[0], model.size, &space, model.lineage.trained(taken)};
}
// NOLINTEND(cppcoreguidelines-avoid-reference-coroutine-parameters)

}  // namespace starling
