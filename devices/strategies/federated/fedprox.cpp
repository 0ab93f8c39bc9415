#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"
#include "devices/strategies/federated/proximal.h"

namespace starling {
namespace {

/// The loss gains μ/2 |w - x|², where x is the server's model.
class ProximalClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  LocalTrainingOptions training_options(const LocalRound& round) override {
    return pulled_towards(round.request.model, settings().number("mu"));
  }
};

}  // namespace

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

}  // namespace starling
