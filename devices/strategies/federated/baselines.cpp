#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"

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

}  // namespace starling
