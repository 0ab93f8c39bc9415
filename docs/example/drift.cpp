// FedAvg whose clients log how far local training takes them from the server's model.
#include "devices/api.h"
#include "experiments/plugin.h"

using namespace starling;

namespace {

class DriftingClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  Task<> after_training(LocalRound round, Weights trained) override {
    log_metric("squared_drift", squared_distance(trained, round.request.model));
    co_return;
  }
};

}  // namespace

void add_drift(Catalog& catalog) {
  catalog.strategies.add({.name = "drift",
                          .summary = "FedAvg that logs each client's drift to metrics.csv.",
                          .parameters = SynchronousServer::parameters()},
                         synchronous_strategy<SynchronousServer, DriftingClient>());
}

STARLING_PLUGIN(add_drift)
