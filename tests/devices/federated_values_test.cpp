#include <numeric>

#include "tests/support/assertions.h"
#include "tests/support/script.h"

namespace starling::federated_values_test {
namespace {

const std::string kUnevenClients = std::string(kTinyWorld) + R"(
strategy: fedavg
devices:
  - {count: 2, size: 1, partition: {kind: labels, labels: [0, 1], examples: 5}}
  - {count: 1, size: 1, partition: {kind: labels, labels: all, examples: 33}}
  - {count: 1, size: 1, partition: {kind: labels, labels: all, examples: 0}}
stop: {rounds: 1}
)";

TEST(FedAvg, OneFullBatchRoundOverAllClientsIsOneCentralStep) {
  Experiment experiment(kUnevenClients);
  const Assignments sgd{"train={optimizer: sgd, lr: 0.5, l2: 0.01, batch_size: full}"};
  const Plan plan = experiment.plan(sgd);
  ExampleIds pooled;
  for (DeviceId id = 0; id < 4; ++id)
    std::ranges::copy(plan.world.devices->examples(id), back_inserter(pooled));
  Script central(plan);
  central.add(central.gradient_on(pooled), -0.5);
  EXPECT_LT(largest_difference(experiment.trained("server", sgd), central.weights), 1e-14);
}

TEST(FedAvg, ClientsStartEachRoundWithAFreshOptimizer) {
  Experiment experiment(kUnevenClients);
  const Assignments longer{"train.epochs=3", "stop.rounds=2"};
  const Plan plan = experiment.plan(longer);
  oracle::Vector global = Script(plan).weights;
  for (int round = 0; round < 2; ++round) {
    oracle::Vector mean(global.size());
    for (const DeviceId id : {0, 1, 2}) {
      Script client(plan, id);
      client.weights = global;
      for (int epoch = 0; epoch < 3; ++epoch) client.own_step();
      mean = oracle::mix(1, mean, (id == 2 ? 33.0 : 5.0) / 43, client.weights);
    }
    global = mean;
  }
  EXPECT_LT(largest_difference(experiment.trained("server", longer), global), kExact);
}

TEST(FedAvg, ARoundInWhichNobodyAnswersIsCountedAndChangesNothing) {
  Experiment experiment(kUnevenClients);
  const Plan plan = experiment.plan();
  EXPECT_EQ(experiment.trained("server", {"network.loss=1"}), Script(plan).weights);
  EXPECT_EQ(experiment.dry_run({"network.loss=1"}).total("rounds"), 1);
}

TEST(Gossip, StepsThenKeepsTheMeanOfBothModels) {
  Experiment experiment(std::string(kTinyWorld) + R"(
strategy: {name: gossip, exchanges: 2}
devices: {count: 3, size: 1, step_time: 1s}
contacts: sequence
)");
  const Plan plan = experiment.plan();
  Script first(plan);
  for (const DeviceId id : {1, 2}) {
    Script peer(plan, id);
    for (int exchange = 0; exchange < 2; ++exchange) {
      first.own_step();
      peer.own_step();
      first.weights = peer.weights = oracle::mix(0.5, first.weights, 0.5, peer.weights);
    }
    EXPECT_LT(largest_difference(experiment.trained(std::to_string(id)), peer.weights), kExact);
  }
  EXPECT_LT(largest_difference(experiment.trained("0"), first.weights), kExact);
}

}  // namespace
}  // namespace starling::federated_values_test
