#include "devices/api.h"

namespace starling {
namespace {

/// The loss gains -μ log(exp(s_g / τ) / (exp(s_g / τ) + exp(s_p / τ))). Each s is the cosine of the
/// model's features with those of the server's model, or of the client's own last one.
Expr contrastive_loss(ModelExpr model, const BatchExpr& batch, ModelExpr global, ModelExpr previous,
                      const Expr& mu, const Expr& temperature) {
  const Expr features = flatten(model.features(batch.x));
  const auto likeness = [&](ModelExpr other) {
    return unsqueeze(cosine_similarity(features, flatten(other.features(batch.x)), 1), 1);
  };
  const Expr odds = log_softmax(cat({likeness(global), likeness(previous)}, 1) / temperature, 1);
  return batch.loss(model(batch.x)) - (mu * mean(narrow(odds, 1, 0, 1)));
}

struct MoonClient final : FederatedClient {
  using FederatedClient::FederatedClient;

  BoundFunction objective(const LocalRound& round) override {
    const Weights& global = round.request.model;
    return objective_of(contrastive_loss, global, previous.value_or(global),
                        settings().number("mu"), settings().number("temperature"));
  }
  Task<> after_training(LocalRound /*round*/, Weights trained) override {
    previous = trained;
    co_return;
  }

  std::optional<Weights> previous;
};

}  // namespace

void add_moon(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<SynchronousServer, MoonClient>();
  strategy.kept_vectors = 1;
  strategy.sharing.client_parameters = {"mu", "temperature"};
  strategy.check = require_features;
  registry.add(
      {"moon",
       "fedavg, with each client's features drawn towards those of the server's model, and "
       "away from those of its own last one.",
       "Li, He and Song, Model-contrastive federated learning, CVPR 2021",
       SynchronousServer::parameters() +
           Schema{{"mu", Type::kNumber, "1", "The weight of the contrastive loss."},
                  {"temperature", Type::kNumber, "0.5", "It divides the cosines.", kPositive}}},
      strategy);
}

}  // namespace starling
