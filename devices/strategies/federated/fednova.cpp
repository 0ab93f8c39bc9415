#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

/// x ← x + (Σ p_k a_k) Σ p_k Δ_k / a_k, with p_k the share of examples and a_k the effective steps.
class FedNovaServer final : public SynchronousServer {
 public:
  using SynchronousServer::SynchronousServer;

 private:
  void add_result(DeviceId /*client*/, const TrainingResult& result) override {
    changes_.add(scale_trained(1 / result.effective_steps, result.change.numbers), result.examples);
    examples_ += result.examples;
    weighted_steps_ += result.examples * result.effective_steps;
  }

  void advance(const Weights& change) override {
    model_ =
        add_change(model_, change, std::exchange(weighted_steps_, 0) / std::exchange(examples_, 0));
  }

  double examples_ = 0;
  double weighted_steps_ = 0;
};

}  // namespace

void add_fednova(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<FedNovaServer>();
  strategy.needs_sgd = true;
  registry.add({"fednova",
                "fedavg, with each change divided by its client's steps, so that those who take "
                "more do not weigh more.",
                "Wang, Liu, Liang, Joshi and Poor, Tackling the objective inconsistency problem in "
                "heterogeneous federated optimization, NeurIPS 2020",
                SynchronousServer::parameters()},
               strategy);
}

}  // namespace starling
