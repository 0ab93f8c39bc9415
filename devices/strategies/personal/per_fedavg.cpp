#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

/// It descends f(w - α ∇f(w)), the loss after a step of adaptation. That has the gradient
/// (I - α ∇²f(w)) g, where g = ∇f(w - α ∇f(w)). Each gradient is on another minibatch.
class PerFedAvgClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

  Weights personal_model(const Weights* shared) const override {
    return adapted_at_no_cost(*shared, inner_lr(), settings().count("adaptation_steps"));
  }

 private:
  double inner_lr() const {
    return settings().has("inner_lr") ? settings().number("inner_lr") : train_settings().rule.lr;
  }
  bool uses_curvature() const { return settings().is("variant", "hessian-free"); }
  std::int64_t gradients_in(std::int64_t steps) const override {
    return steps * (uses_curvature() ? 4 : 2);
  }

  Task<LocalOutcome> train_locally(LocalRound round, Optimizer fresh) override {
    Weights model = round.request.model;
    for (std::int64_t step = 0; step < round.steps; ++step) {
      const Weights first = co_await compute_gradient(model);
      const Weights adapted = combine_apart({{1, model}, {-inner_lr(), first}}, {{1, model}});
      Weights gradient = co_await compute_gradient(adapted);
      if (uses_curvature()) gradient = co_await with_curvature(model, gradient);
      model = fresh.apply(settings().is("variant", "both-steps") ? adapted : model, gradient);
      count_steps(1);
    }
    co_return LocalOutcome{model, round.steps};
  }

  /// ∇²f(w) g ≈ (∇f(w + δ g) - ∇f(w - δ g)) / 2δ, with both on one minibatch.
  Task<Weights> with_curvature(Weights model, Weights gradient) {
    const double delta = settings().number("delta");
    const std::vector<Weights> nudged{
        combine_apart({{1, model}, {delta, gradient}}, {{1, model}}),
        combine_apart({{1, model}, {-delta, gradient}}, {{1, model}})};
    const std::vector<Weights> slopes = co_await compute_gradients(nudged, {train_settings().l2});
    const double factor = inner_lr() / (2 * delta);
    co_return combine_apart({{-factor, slopes[0] - slopes[1]}, {1, gradient}}, {{1, gradient}});
  }
};

}  // namespace

void add_per_fedavg(StrategyRegistry& registry) {
  using enum Type;
  Strategy strategy = synchronous_strategy<SynchronousServer, PerFedAvgClient>();
  strategy.is_personal = strategy.needs_one_rate = true;
  strategy.sharing.client_parameters = {"inner_lr", "adaptation_steps", "variant", "delta"};
  strategy.check = [](const Settings& settings, const StrategyScope& /*scope*/) {
    if (!settings.is_default("delta") && !settings.is("variant", "hessian-free"))
      settings.fail("delta", "has no effect without variant: hessian-free");
  };
  strategy.exposes_examples = [](const Settings& settings) {
    return settings.is("variant", "hessian-free")
               ? "hessian-free takes two gradients on one minibatch"
               : "";
  };
  registry.add(
      {"per-fedavg",
       "fedavg on the loss that remains after a step of adaptation, as in MAML. A client uses the "
       "server's model after adapting it.",
       "Fallah, Mokhtari and Ozdaglar, Personalized federated learning with theoretical "
       "guarantees, "
       "NeurIPS 2020",
       SynchronousServer::parameters() +
           Schema{{"inner_lr", kNumber, kUnset,
                   "The rate of adaptation, the paper's alpha; by default, train.lr, which is its "
                   "beta."},
                  {"adaptation_steps", kInteger, "1",
                   "That a client takes before it uses the model.", from_to(0, 1e6)},
                  {"variant", kChoice, "first-order",
                   "first-order leaves the Hessian out, and hessian-free estimates its product "
                   "from two more gradients. both-steps is first-order that also keeps the step of "
                   "adaptation, as the code behind pFedMe's table did.",
                   kNoRange, one_of("first-order", "hessian-free", "both-steps")},
                  {"delta", kNumber, "0.001", "The step of that estimate.", kPositive}}},
      strategy);
}

}  // namespace starling
