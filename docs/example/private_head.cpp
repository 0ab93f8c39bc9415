// FedAvg in which each client keeps the last layer to itself. This is FedPer (Arivazhagan,
// Aggarwal, Singh and Choudhary, 2019).
#include "devices/api.h"
#include "experiments/plugin.h"

using namespace starling;

void add_private_head(Catalog& catalog) {
  Strategy strategy = synchronous_strategy();
  strategy.private_parameters = [](const Settings& /*settings*/, const Layout& layout) {
    return ParameterSet::last_layer(layout);
  };
  // The server's last layer is never trained, so it is the clients' models that count.
  strategy.is_evaluated = true;
  catalog.strategies.add({.name = "private-head",
                          .summary = "FedAvg in which the last layer never leaves a client.",
                          .parameters = SynchronousServer::parameters()},
                         strategy);
}

STARLING_PLUGIN(add_private_head)
