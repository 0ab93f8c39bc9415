#include "tests/support/script.h"

#include "models/spec/sub_model.h"

namespace starling {

Script::Script(const Plan& plan, DeviceId learner)
    : size(plan.world.devices->size(learner)),
      weights(initial_weights(plan.problem.architecture.at(size), plan.problem.init,
                              random_key(plan.problem.seed, "weights", size))),
      optimizer{.lr = plan.world.devices->train(learner).rule.lr},
      plan_(&plan),
      learner_(learner) {}

oracle::Network Script::network(int of_size) const {
  const Dataset& data = *plan_->problem.data;
  return {.widths = {data.shape.channels, 20 * of_size, 20 * of_size, data.classes}};
}

oracle::Network Script::draw_sub_model(int of_size) {
  const RandomKey key = random_key(plan_->problem.seed, "sub-model", learner_, requests_++);
  oracle::Network narrow = network(size);
  narrow.alive = kept_units(plan_->problem.architecture, {size, of_size, key});
  return narrow;
}

Script::Vector Script::gradient_on(const ExampleIds& examples) const {
  return network(size).gradient(weights, plan_->problem.data->train, examples,
                                plan_->world.devices->train(learner_).l2);
}

Script::Vector Script::fetch(const Ask& ask) {
  oracle::Network sent = draw_sub_model(ask.size == 0 ? size : ask.size);
  sent.activation_bits = ask.activation_bits;
  const Vector mask = sent.mask();
  Vector gradient = oracle::quantize(
      sent.gradient(oracle::quantize(weights, ask.model_bits, mask), plan_->problem.data->train,
                    plan_->world.devices->examples(ask.peer),
                    plan_->world.devices->train(learner_).l2),
      ask.gradient_bits, mask);
  for (std::size_t i = 0; i < mask.size(); ++i) {
    gradient[i] *= ask.gain;
    if (mask[i] == 0 && ask.momentum_fill && optimizer.steps > 0) gradient[i] = optimizer.mean[i];
  }
  return gradient;
}

}  // namespace starling
