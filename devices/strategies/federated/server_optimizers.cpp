#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

/// Gives an optimizer the negated mean change as a gradient. FedAvgM: v ← β v + Δ;  x ← x + η v.
/// FedAdam and FedYogi: m ← β₁ m + (1 - β₁) Δ;  x ← x + η m / (√v + τ), where v follows Δ².
template <UpdateRule::Kind Rule>
class OptimizingServer final : public SynchronousServer {
 public:
  using SynchronousServer::SynchronousServer;

 private:
  void advance(const Weights& change) override { model_ = own_.apply(model_, -1 * change); }
  double number(const char* key) const { return settings().has(key) ? settings().number(key) : 0; }

  Optimizer own_{{.kind = Rule,
                  .lr = number("server_lr"),
                  .momentum = number(Rule == UpdateRule::Kind::kSgd ? "momentum" : "beta1"),
                  .nesterov = settings().is_on("nesterov"),
                  .square_decay = number("beta2"),
                  .epsilon = number("tau")}};
};

template <UpdateRule::Kind Rule>
Strategy optimizing_strategy() {
  Strategy strategy = synchronous_strategy<OptimizingServer<Rule>>(
      {.has_server_momentum = [](const Settings& settings) {
        return Rule == UpdateRule::Kind::kSgd && settings.number("momentum") > 0;
      }});
  strategy.takes_only_the_mean = true;
  return strategy;
}

}  // namespace

void add_server_optimizers(StrategyRegistry& registry) {
  using enum Type;
  using enum UpdateRule::Kind;
  const auto rate = [](const char* fallback) {
    return SynchronousServer::parameters() +
           Schema{{"server_lr", kNumber, fallback, "The server's learning rate.", kPositive}};
  };
  registry.add({"fedavgm", "fedavg, with momentum on the server.",
                "Hsu, Qi and Brown, Measuring the effects of non-identical data distribution for "
                "federated visual classification, 2019",
                rate("1") + Schema{{"momentum", kNumber, "0.9", "The server's.", kBelowOne},
                                   {"nesterov", kFlag, kUnset,
                                    "Nesterov's form, as in the paper's experiments."}}},
               optimizing_strategy<kSgd>());

  const char* reddi = "Reddi et al., Adaptive federated optimization, ICLR 2021";
  const Schema adaptive =
      rate("0.01") + Schema{{"beta1", kNumber, "0.9", "Decay of the changes' mean.", kBelowOne},
                            {"beta2", kNumber, "0.99",
                             "Decay of their mean square, which starts at tau^2.", kBelowOne},
                            {"tau", kNumber, "0.001", "Added to the denominator.", kPositive}};
  registry.add(
      {"fedadam", "fedavg, with Adam on the server, without bias correction.", reddi, adaptive},
      optimizing_strategy<kServerAdam>());
  registry.add(
      {"fedyogi", "fedadam, with Yogi's additive update of the mean square.", reddi, adaptive},
      optimizing_strategy<kServerYogi>());
}

}  // namespace starling
