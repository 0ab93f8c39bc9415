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
  registry.add({"central",
                "The ceiling: the server holds all the devices' examples, and in each round trains "
                "for train.epochs at the first device's speed. Nothing is sent."},
               {.make_device = make<Device>(),
                .make_server = make<Central>(),
                .kind = ServerLoopStrategy{.pools_data = true},
                .is_evaluated = false,
                .uses_epochs = true,
                .idle_codec = [](const Settings&, const std::string&) { return "sends nothing"; }});
}

void add_fedprox(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<SynchronousServer, ProximalClient>();
  strategy.sharing.client_parameters = {"mu"};
  registry.add({"fedprox", "fedavg, with each client's loss pulled towards the server's model.",
                "Li et al., Federated optimization in heterogeneous networks, MLSys 2020",
                SynchronousServer::parameters() +
                    Schema{{"mu", Type::kNumber, "0.01",
                            "The loss gains mu/2 times the squared distance."}}},
               strategy);
}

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
