#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"
#include "devices/strategies/federated/proximal.h"

namespace starling {
namespace {

class OneStepClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  std::int64_t steps_wanted() const override { return 1; }
};

class EqualWeights final : public SynchronousServer {
 public:
  using SynchronousServer::SynchronousServer;

 private:
  double weight_of(double /*examples*/) const override { return 1; }
};

class Central final : public Server {
 public:
  using Server::Server;

  Task<> run() override {
    UpdateRule rule = train_settings().rule;
    const Schedule schedule = std::exchange(rule.schedule, {});
    Optimizer optimizer(rule);
    while (true) {
      const LocalTrainingOptions scheduled{.gain = schedule.at(round())};
      model_ = co_await train(model_, optimizer, steps_in_a_round(), scheduled);
      co_await finish_round();
    }
  }
};

/// The loss gains μ/2 |w - x|², where x is the server's model.
class ProximalClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  LocalTrainingOptions training_options(const LocalRound& round) override {
    return pulled_towards(round.request.model, settings().number("mu"));
  }
};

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

void add_federated_baselines(StrategyRegistry& registry) {
  registry.add({"fedavg",
                "In each round the server sends its model to some clients. Each trains it for "
                "train.epochs with a fresh optimizer and uploads the change. The server adds their "
                "mean, weighted by examples.",
                "McMahan et al., Communication-efficient learning of deep networks from "
                "decentralized data, AISTATS 2017",
                SynchronousServer::parameters()},
               synchronous_strategy());
  Strategy one_step = synchronous_strategy<EqualWeights, OneStepClient>();
  one_step.uses_epochs = false;
  one_step.takes_only_the_mean = true;
  registry.add({"federated", "fedavg with every device, one step each, and equal weights.", "",
                SynchronousServer::parameters()},
               one_step);
  Strategy central = looping_strategy<Central, Device>({.pools_data = true});
  central.idle_codec = [](const Settings&, const std::string&) { return "sends nothing"; };
  registry.add({"central",
                "The ceiling: the server holds all the devices' examples, and in each round trains "
                "for train.epochs at the first device's speed. Nothing is sent."},
               central);

  Strategy proximal = synchronous_strategy<SynchronousServer, ProximalClient>();
  proximal.sharing.client_parameters = {"mu"};
  registry.add({"fedprox", "fedavg, with each client's loss pulled towards the server's model.",
                "Li et al., Federated optimization in heterogeneous networks, MLSys 2020",
                SynchronousServer::parameters() +
                    Schema{{"mu", Type::kNumber, "0.01",
                            "The loss gains mu/2 times the squared distance."}}},
               proximal);
}

void add_server_updates(StrategyRegistry& registry) {
  Strategy normalized = synchronous_strategy<FedNovaServer>();
  normalized.needs_sgd = true;
  registry.add({"fednova",
                "fedavg, with each change divided by its client's steps, so that those who take "
                "more do not weigh more.",
                "Wang, Liu, Liang, Joshi and Poor, Tackling the objective inconsistency problem in "
                "heterogeneous federated optimization, NeurIPS 2020",
                SynchronousServer::parameters()},
               normalized);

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
