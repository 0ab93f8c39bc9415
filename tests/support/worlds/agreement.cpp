#include "tests/support/worlds/agreement.h"

#include <gtest/gtest.h>
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/saved_models.h"
#include "tests/support/worlds/catalog_worlds.h"

namespace starling {

const std::string kFourDevices = R"(
data: {name: synthetic, features: 5, classes: 3, examples: 1200, test_examples: 12, partition: {kind: labels, labels: 2, examples: 6}}
model: {name: layers, layers: [{dense: 6}, relu], sizes: 3}
train: {lr: 0.05, batch_size: 4, l2: 0.01}
strategy: fedavg
devices: {count: 4, power: {cycle: [3, 1]}, max_bits: {cycle: [64, 64, 16]}}
contacts: ring
stop: {rounds: 2}
runtime: {dtype: float64}
output: {models: true, final_state: false}
)";

void expect_near(const Results& results, const Results& reference, const Architecture& architecture,
                 double tolerance) {
  for (const Results* each : {&reference, &results}) {
    for (const std::string& error : each->table("summary").cells("error")) ASSERT_EQ(error, "");
  }
  EXPECT_EQ(results.files.at("communication.csv"), reference.files.at("communication.csv"));
  const auto losses = [](const Results& each) {
    const Table devices = each.table("devices");
    std::vector<double> all;
    for (const std::string& loss : devices.cells("loss"))
      all.push_back(loss.empty() ? 0 : std::stod(loss));
    return all;
  };
  EXPECT_LE(largest_difference(losses(results), losses(reference)), tolerance);
  for (const auto& [name, bytes] : reference.files) {
    if (!name.ends_with(".safetensors")) continue;
    EXPECT_LE(largest_difference(saved_model(results.files.at(name), architecture, name).numbers,
                                 saved_model(bytes, architecture, name).numbers),
              tolerance)
        << name;
  }
}

Results expect_agreement(const Assignments& assignments, double tolerance,
                         const std::string& config) {
  SCOPED_TRACE(joined(assignments));
  Experiment experiment(config, Experiment::kSharedKeys);
  experiment.is_profiled = true;
  const Results serial = experiment.run(assignments);
  const Architecture architecture = experiment.plan(assignments).problem.architecture;
  Assignments batched = assignments;
  batched.emplace_back("runtime.batch=true");
  expect_near(experiment.run(batched), serial, architecture, tolerance);
  Results on_gpu = experiment.run_with(gpu_under_test(), assignments);
  expect_near(on_gpu, serial, architecture, tolerance);
  if (has_stand_ins()) {
    const SeveralStandIns gpus(2);
    expect_near(
        experiment.run_with(StandIn::as_a_gpu(), assignments, 1, "cuda:all", /*split=*/true),
        serial, architecture, tolerance);
  }
  return on_gpu;
}

StandIn cost_of(const Assignments& assignments, std::int64_t capacity, Results* results) {
  StandIn::counters() = {.bytes = StandIn::counters().bytes, .capacity = capacity};
  Experiment experiment(kFourDevices, Experiment::kSharedKeys);
  experiment.is_profiled = true;
  Results made = experiment.run_with(StandIn::compute(), assignments);
  if (results != nullptr) *results = std::move(made);
  const StandIn cost = StandIn::counters();
  StandIn::counters().capacity = StandIn().capacity;
  return cost;
}

Assignments settings_for(const std::string& strategy) {
  Assignments chosen{"strategy=" + strategy};
  if (strategy.starts_with("dropin"))
    chosen.insert(chosen.end(), {"strategy.grow_at=[2]", "devices.size=2", "train.momentum=0.5"});
  if (strategy.starts_with("fl-"))
    chosen.emplace_back("devices={count: 4, strategy: {cycle: [fl-client, fl-server]}}");
  if (strategy == "heterofl" || strategy == "fedrolex")
    chosen.insert(chosen.end(), {"devices.size={cycle: [1, 2]}"});
  // Many steps, such as ten epochs for the head, would fill a window of ops, at whose end the
  // losses are read.
  if (strategy == "split-learning") chosen.emplace_back("devices.count=1");
  if (strategy == "fedrep") chosen.emplace_back("strategy.head_epochs=1");
  static const Catalog catalog = extended_catalog();
  if (catalog.strategies.choose(Node::string(strategy), "").maker->is_personal)
    chosen.emplace_back("data.local_test=0.2");
  if (catalog.strategies.choose(Node::string(strategy), "").maker->needs_public_examples)
    chosen.emplace_back("data.public=0.01");
  if (strategy == "feddf") chosen.emplace_back("strategy.server_steps=3");
  if (strategy == "flexlora") chosen = chosen + kLowRankModel;
  if (strategy == "fedbn") chosen.emplace_back("model.layers=[{dense: 6}, batch_norm, relu]");
  return chosen;
}

}  // namespace starling
