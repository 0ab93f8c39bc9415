#include "devices/api.h"

namespace starling {
namespace {

/// A label's prototype p is the mean of its features f, and the loss gains λ mean((f - p)²).
std::vector<Expr> pulled_loss(ModelExpr model, const BatchExpr& batch, const Expr& lambda,
                              const Expr& labels, const std::vector<Expr>& shared) {
  const Expr f = flatten(model.features(batch.x));
  Expr loss = batch.loss(model(batch.x));
  const auto known = [&] { return unsqueeze(sum(matches(batch.y, shared[1]), 1), 1); };
  if (!shared.empty()) loss = loss + (lambda * mean(square(f - shared[0][batch.y]) * known()));
  return {loss, matmul(matches(labels, batch.y), detach(f)), sum(matches(labels, batch.y), 1)};
}

/// Prototypes travel with their labels, which are -1 for those that no example went into.
std::vector<Expr> prototypes(const Expr& sums, const Expr& counts, const Expr& ids) {
  return {sums / unsqueeze(clamp_min(counts, 1), 1), whole((is_above(counts, 0) * (ids + 1)) - 1)};
}
std::vector<Expr> merged(const std::vector<Expr>& rows, const std::vector<Expr>& ids,
                         const Expr& all) {
  const Expr holders = matches(all, cat(ids, 0));
  return prototypes(matmul(holders, cat(rows, 0)), sum(holders, 1), all);
}

struct FedProtoClient final : FederatedClient {
  using FederatedClient::FederatedClient;
  BoundFunction objective(const LocalRound& round) override {
    return objective_of(pulled_loss, settings().number("lambda"), labels, round.request.tensors);
  }
  Task<LocalOutcome> train_locally(LocalRound round, Optimizer fresh) override {
    const Weights trained = co_await train(model_, fresh, round.steps, training_options(round));
    const auto own = computed(prototypes, fresh.sums()[0], fresh.sums()[1], labels);
    co_return LocalOutcome{.trained = trained, .steps = round.steps, .tensors = own};
  }
  Labels labels = profile().labels();
};

struct FedProtoServer final : SynchronousServer {
  using SynchronousServer::SynchronousServer;
  Task<> conclude_round() override {
    if (!uploaded(0).empty()) tensors_ = computed(merged, uploaded(0), uploaded(1), goal());
    co_return;
  }
};

}  // namespace

void add_fedproto(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<FedProtoServer, FedProtoClient>(
      {.needs_mean = true, .sends_model = false, .takes_any_architecture = true});
  strategy.needs_labels = strategy.needs_logits = true;
  strategy.check = require_features;
  const Schema own{{"lambda", Type::kNumber, "1", "The weight of the pull."}};
  const char* summary = "Clients keep their own models, and share each label's mean features.";
  const char* paper = "Tan et al., FedProto: federated prototype learning, AAAI 2022";
  registry.add({"fedproto", summary, paper, SynchronousServer::parameters() + own}, strategy);
}

}  // namespace starling
