#include "devices/families.h"
#include "devices/federated/fedavg.h"

namespace starling {
namespace {

/// The loss gains μ/2 |w - x|², where x is the server's model. So each gradient gains μ w - μ x.
class ProximalClient final : public Client {
 public:
  using Client::Client;

 private:
  Tweaks tweaks(const Assignment& assignment) override {
    const double mu = settings().number("mu");
    return {.extra_l2 = mu, .correction = {.offset = -mu * assignment.model()}};
  }
};

}  // namespace

void add_fedprox(StrategyRegistry& registry) {
  registry.add(
      {"fedprox", "fedavg, with each client's loss pulled towards the server's model.",
       "Li et al., Federated optimization in heterogeneous networks, MLSys 2020",
       FedAvgServer::parameters() + Schema{{"mu", Type::kNumber, "0.01",
                                            "The loss gains mu/2 times the squared distance."}}},
      synchronous<FedAvgServer, ProximalClient>());
}

}  // namespace starling
