#include "devices/api.h"

namespace starling {
namespace {

WeightsExpr ascent(const Expr& gradient, const Expr& rho) {
  return {rho * gradient / (sqrt(sum(square(gradient))) + 1e-12)};
}

/// Each step takes the gradient at w + ρ g / |g|, where g is that at w on the same minibatch.
struct FedSamClient final : FederatedClient {
  using FederatedClient::FederatedClient;

  std::int64_t gradients_in(std::int64_t steps) const override { return 2 * steps; }
  Task<LocalOutcome> train_locally(LocalRound round, Optimizer fresh) override {
    const GradientOptions of_the_loss{.has_l2 = false};
    Weights model = round.request.model;
    for (std::int64_t step = 0; step < round.steps; ++step) {
      const Batch batch = next_batch();
      const Gradients here = co_await differentiate(model, batch, of_the_loss);
      const Weights climb = computed(ascent, here.of_model, settings().number("rho"));
      const Weights above = with_statistics(model + climb, model);
      const Gradients there = co_await differentiate(above, batch, of_the_loss);
      // Weight decay and running statistics are those of w itself.
      const Weights decayed = combine({{1, there.of_model}, {train_settings().l2, model}});
      model = fresh.apply(model, with_statistics(decayed, here.of_model));
      count_steps(1);
    }
    co_return LocalOutcome{model, round.steps};
  }
};

}  // namespace

void add_fedsam(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<SynchronousServer, FedSamClient>();
  strategy.sharing.client_parameters = {"rho"};
  strategy.exposes_examples = [](const Settings&) {
    return "it takes two gradients on one minibatch";
  };
  registry.add(
      {"fedsam", "fedavg, with sharpness-aware steps, each of which takes two gradients.",
       "Qu et al., Generalized federated learning via sharpness aware minimization, ICML 2022",
       SynchronousServer::parameters() +
           Schema{{"rho", Type::kNumber, "0.05", "The length of the step uphill."}}},
      strategy);
}

}  // namespace starling
