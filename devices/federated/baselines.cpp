#include "devices/families.h"
#include "devices/federated/fedavg.h"

namespace starling {
namespace {

class OneStepClient final : public Client {
 public:
  using Client::Client;

 private:
  std::int64_t steps_wanted() const override { return 1; }
};

class EqualWeights final : public FedAvgServer {
 public:
  using FedAvgServer::FedAvgServer;

 private:
  void receive(const Update& update) override { changes_.add(update.change()); }
};

class Central final : public Server {
 public:
  using Server::Server;

  Task<> run() override {
    UpdateRule rule = train_settings().rule;
    const Schedule schedule = std::exchange(rule.schedule, {});
    Optimizer optimizer(rule);
    while (true) {
      const Tweaks scheduled{.gain = schedule.at(round())};
      model_ =
          co_await train(model_, optimizer, train_settings().epochs * steps_per_epoch(), scheduled);
      co_await finish_round();
    }
  }
};

}  // namespace

void add_federated_baselines(StrategyRegistry& registry) {
  Strategy one_step = synchronous<EqualWeights, OneStepClient>();
  one_step.uses_epochs = false;
  registry.add({"federated", "fedavg with every device, one step each, and equal weights.", "",
                FedAvgServer::parameters()},
               one_step);
  registry.add({"central",
                "The ceiling: the server holds all the devices' examples, and in each round trains "
                "for train.epochs at the first device's speed. Nothing is sent."},
               {.make_device = make<Device>(),
                .make_server = make<Central>(),
                .is_evaluated = false,
                .uses_epochs = true,
                .pools_data = true});
}

}  // namespace starling
