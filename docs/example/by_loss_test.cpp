// Tests by-loss on a model of three numbers, without the simulator.
#include <iostream>

#include "devices/api.h"
#include "devices/testing/fake_host.h"
#include "experiments/catalog.h"

using namespace starling;

void add_by_loss(Catalog& catalog);

int main() {
  Catalog catalog;
  add_by_loss(catalog);

  FakeHost host;
  host.peers = {1, 2, 3};
  host.answer = [&](DeviceId client, const Message& message) {
    if (message.as<LossRequest>())
      return host.message(LossReport{host.number(client == 2 ? 9 : 1)});
    const double step = client;
    return host.message(TrainingResult{.examples = 1, .change = {host.weights({step, 0, 0})}});
  };
  const auto server = host.make_server(catalog.strategies, "by-loss", {{"clients_per_round", "1"}});
  host.run_rounds(*server, 1);

  // Client 2 reported the highest loss, so the model has its change alone.
  const bool passed = host.numbers(server->model()) == FakeHost::Numbers{2, 0, 0};
  std::cout << (passed ? "passed\n" : "FAILED\n");
  return passed ? 0 : 1;
}
