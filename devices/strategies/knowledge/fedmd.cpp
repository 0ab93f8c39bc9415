#include "devices/api.h"

namespace starling {
namespace {

/// mean |s - c|, where s is the model's logits and c the consensus of the clients.
Expr digest_loss(ModelExpr model, const BatchExpr& batch, const Expr& consensus) {
  return mean(abs(model(batch.x) - consensus[batch.places]));
}

/// It digests the consensus on the public examples, revisits its own, and uploads its logits. Until
/// there is a consensus, it learns from the public examples' labels instead.
struct FedMdClient final : FederatedClient {
  using FederatedClient::FederatedClient;

  Task<LocalOutcome> train_locally(LocalRound round, Optimizer fresh) override {
    const Examples shared = public_examples();
    LocalTrainingOptions digest{.examples = shared};
    if (!round.request.tensors.empty())
      digest.objective = objective_of(digest_loss, round.request.tensors.front());
    const std::int64_t steps = settings().count("digest_epochs") * steps_per_epoch(shared);
    const Weights digested = co_await train(model_, fresh, steps, digest);
    const Weights trained = co_await train(digested, fresh, round.steps, {});
    const Tensor logits = co_await outputs(trained, shared);
    co_return LocalOutcome{.trained = trained, .steps = round.steps, .tensors = {logits}};
  }
};

/// The consensus is the mean of the logits, in which all clients weigh the same.
struct FedMdServer final : SynchronousServer {
  using SynchronousServer::SynchronousServer;

  Task<> conclude_round() override {
    for (const Tensor& logits : uploaded(0)) changes_.add(logits.numbers);
    if (const auto mean = changes_.take()) tensors_ = {shaped_like(uploaded(0).front(), *mean)};
    co_return;
  }
};

}  // namespace

void add_fedmd(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<FedMdServer, FedMdClient>(
      {.sends_model = false, .takes_any_architecture = true});
  strategy.needs_public_examples = strategy.needs_logits = true;
  registry.add({"fedmd", "Clients keep their own models, and share their logits on data.public.",
                "Li and Wang, FedMD: heterogenous federated learning via model distillation, 2019",
                SynchronousServer::parameters() +
                    Schema{{"digest_epochs", Type::kInteger, "1",
                            "Passes over the public examples in a round.", kCount}}},
               strategy);
}

}  // namespace starling
