#include "devices/api/synchronous_server.h"
#include "devices/families.h"

namespace starling {
namespace {

/// The loss gains μ/2 |w - x|², where x is the server's model. So each gradient gains μ w - μ x.
class ProximalClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  LocalTrainingOptions training_options(const LocalRound& round) override {
    const double mu = settings().number("mu");
    return {.extra_l2 = mu, .correction = {.offset = -mu * round.request.model}};
  }
};

}  // namespace

void add_fedprox(StrategyRegistry& registry) {
  registry.add({"fedprox", "fedavg, with each client's loss pulled towards the server's model.",
                "Li et al., Federated optimization in heterogeneous networks, MLSys 2020",
                SynchronousServer::parameters() +
                    Schema{{"mu", Type::kNumber, "0.01",
                            "The loss gains mu/2 times the squared distance."}}},
               synchronous_strategy<SynchronousServer, ProximalClient>());
}

}  // namespace starling
