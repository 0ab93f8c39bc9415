#include "devices/api.h"

namespace starling {
namespace {

/// The loss gains α ⟨d, w⟩ + α/2 |w - x|², where x is the server's model and d the sum of the
/// client's changes. The server mirrors d, so it counts only what was taken, and outlasts a crash.
struct FedDynClient final : FederatedClient {
  using FederatedClient::FederatedClient;

  LocalTrainingOptions training_options(const LocalRound& round) override {
    const double alpha = settings().number("alpha");
    const Weights offset = combine({{alpha, drift}, {-alpha, round.request.model}});
    return {.extra_l2 = alpha, .correction = {.offset = offset}};
  }
  void on_result_accepted(const Message& result) override { drift = drift + result.part(); }
  void bequeath(Device& successor) override {
    dynamic_cast<FedDynClient&>(successor).drift = drift;
  }

  Weights drift = 0 * model_;
};

/// x ← x + mean(Δ) + h, where h is the mean of d over all clients. All clients weigh the same.
struct FedDynServer final : SynchronousServer {
  using SynchronousServer::SynchronousServer;

  void add_result(DeviceId /*client*/, const TrainingResult& result) override {
    changes_.add(result.change.numbers);
    ++results;
  }
  void advance(const Weights& change) override {
    drift = without_statistics(
        combine({{1, drift}, {std::exchange(results, 0) / pool().size(), change}}));
    model_ = add_change(model_, change) + drift;
  }

  Weights drift = 0 * model_;
  double results = 0;
};

}  // namespace

void add_feddyn(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<FedDynServer, FedDynClient>({.needs_mean = true});
  strategy.kept_vectors = 1;
  registry.add(
      {"feddyn", "fedavg, with a term in each client's loss that moves its optimum to that of all.",
       "Acar et al., Federated learning based on dynamic regularization, ICLR 2021",
       SynchronousServer::parameters() +
           Schema{{"alpha", Type::kNumber, "0.01", "The weight of that term.", kPositive}}},
      strategy);
}

}  // namespace starling
