#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"
#include "devices/strategies/federated/proximal.h"

namespace starling {
namespace {

/// It does its part in FedAvg, and then trains a model v of its own on its loss plus λ/2 |v - x|²,
/// where x is the model that the server sent.
class DittoClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

  Weights personal_model(const Weights* shared) const override {
    return has_trained_ ? model_ : *shared;
  }

 private:
  std::int64_t personal_steps(std::int64_t steps) const {
    return settings().has("personal_epochs")
               ? settings().count("personal_epochs") * steps_per_epoch()
               : steps;
  }
  std::int64_t gradients_in(std::int64_t steps) const override {
    return steps + personal_steps(steps);
  }

  Task<> after_training(LocalRound round, Weights /*trained*/) override {
    LocalTrainingOptions options = pulled_towards(round.request.model, settings().number("lambda"));
    options.is_personal = true;
    Optimizer fresh = optimizer_for(round.request.round);
    model_ = co_await train(model_, fresh, personal_steps(round.steps), options);
    has_trained_ = true;
  }

  bool has_trained_ = false;
};

}  // namespace

void add_ditto(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<SynchronousServer, DittoClient>();
  strategy.kept_vectors = 1;
  strategy.is_personal = true;
  strategy.sharing.client_parameters = {"lambda", "personal_epochs"};
  registry.add(
      {"ditto",
       "fedavg, in which each client also trains a model of its own, pulled towards the server's.",
       "Li, Hu, Beirami and Smith, Ditto: fair and robust federated learning through "
       "personalization, ICML 2021",
       SynchronousServer::parameters() +
           Schema{{"lambda", Type::kNumber, "0.1",
                   "Its own model's loss gains lambda/2 times the squared distance."},
                  {"personal_epochs", Type::kInteger, kUnset,
                   "For its own model; by default, as many steps as for the server's.", kCount}}},
      strategy);
}

}  // namespace starling
