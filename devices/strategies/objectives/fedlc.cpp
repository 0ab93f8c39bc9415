#include "devices/api.h"

namespace starling {
namespace {

Expr calibrated_loss(ModelExpr model, const BatchExpr& batch, const Expr& margins) {
  return batch.loss(flatten(model(batch.x)) - margins);
}

/// The logit of label y loses τ n^(-1/4), where n counts the client's examples of y. A label that
/// it lacks counts as 1e-8 examples, which all but takes it out of the softmax.
struct FedLcClient final : FederatedClient {
  using FederatedClient::FederatedClient;

  BoundFunction objective(const LocalRound& /*round*/) override {
    std::vector<double> margins;
    for (const std::int64_t count : profile().label_counts)
      margins.push_back(settings().number("tau") *
                        std::pow(std::max(1e-8, static_cast<double>(count)), -0.25));
    return objective_of(calibrated_loss, margins);
  }
};

}  // namespace

void add_fedlc(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<SynchronousServer, FedLcClient>();
  strategy.needs_labels = strategy.needs_logits = true;
  strategy.sharing.client_parameters = {"tau"};
  registry.add(
      {"fedlc",
       "fedavg, with each client's logits lowered in training for the labels of which it has few.",
       "Zhang et al., Federated learning with label distribution skew via logits "
       "calibration, ICML 2022",
       SynchronousServer::parameters() +
           Schema{{"tau", Type::kNumber, "1", "How far they are lowered."}}},
      strategy);
}

}  // namespace starling
