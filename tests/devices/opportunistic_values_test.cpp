#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/behaviours.h"
#include "tests/support/experiment.h"
#include "tests/support/script.h"

namespace starling::opportunistic_values_test {
namespace {

using oracle::Vector;

const std::string kWorld = std::string(kTinyWorld) + R"(
devices:
  - {count: 1, size: 1, goal: [0, 1], partition: {kind: labels, labels: [1], examples: 6}}
  - count: 5
    strategy: passive
    power: 0
    partition:
      kind: phases
      examples: 6
      phases:
        - {peers: 1, labels: [0, 2]}
        - {peers: 1, labels: [0, 1, 2]}
        - {peers: 1, labels: [0, 2, 3]}
        - {peers: 1, labels: [2, 3]}
        - {peers: 1, labels: [0, 1]}
contacts: {kind: sequence, repeat: 2}
)";

/// Each device's Jensen-Shannon divergence from the goal, worked out on paper.
double divergence(DeviceId device) {
  using std::log;
  const std::array all{(log(4.0 / 3) + (log(2.0 / 3) / 2) + (log(2) / 2)) / 2,
                       log(2) / 2,
                       ((2 * log(0.8) / 3) + (log(2) / 3) + log(1.2)) / 2,
                       ((log(0.8) / 3) + (2 * log(2) / 3) + (log(1.2) / 2) + (log(2) / 2)) / 2,
                       log(2),
                       0.0};
  return all.at(device);  // 0.22, 0.35, 0.13, 0.41, 0.69, 0
}

double affinity(DeviceId device) { return std::exp(-8 * divergence(device)); }

Expectations::mapped_type with_those_within(
    double threshold, const std::function<void(Script&, DeviceId, const Plan&)>& act) {
  return [=](const Plan& plan) {
    Script script(plan);
    for (int contact = 0; contact < 10; ++contact) {
      if (divergence(1 + (contact % 5)) <= threshold) act(script, 1 + (contact % 5), plan);
    }
    return script.weights;
  };
}

void greedy(Script& script, DeviceId peer, const Plan& /*plan*/) {
  script.delegate({peer});
  script.own_step();
}

/// Peer 2's labels contain those of 1 and 5, and peer 3's those of 1.
auto replaying(double decay, double kappa) {
  return [=, cache = std::map<DeviceId, std::pair<Vector, double>>(), scale = 1.0](
             Script& s, DeviceId peer, const Plan& plan) mutable {
    double squares = 0;
    for (const double gap : oracle::mix(1, s.weights, -1, Script(plan).weights))
      squares += gap * gap;
    if (kappa > 0) scale = std::min(scale, 1 / (1 + std::exp(kappa * (std::sqrt(squares) - 0.96))));
    const Vector change = oracle::Adam{0.01 * scale}.step(s.gradient_on(peer));
    const auto contains = [](DeviceId big, DeviceId small) {
      return (big == 2 && (small == 1 || small == 5)) || (big == 3 && small == 1);
    };
    bool covered = false;
    for (auto& [device, entry] : cache) {
      if (!contains(device, peer)) continue;
      entry.first = oracle::mix(0.5, entry.first, 0.5, change);
      covered = true;
    }
    if (!covered) {
      std::erase_if(cache, [&](const auto& entry) { return contains(peer, entry.first); });
      cache[peer] = {change, affinity(peer)};
    }
    for (auto& [device, entry] : cache)
      s.add(entry.first, 3 * std::exchange(entry.second, entry.second * decay));
    std::erase_if(cache, [](const auto& entry) { return entry.second.second <= 0.005; });
    s.own_step(scale * 3 * affinity(0));
  };
}

TEST(Opportunistic, EachNameEndsWithTheWeightsThatItsDefinitionGives) {
  expect_weights(
      kWorld, "0",
      {
          {"greedy", with_those_within(1, greedy)},
          {"opportunistic", with_those_within(0.5, greedy)},
          {"opportunistic (low thres.)", with_those_within(0.4, greedy)},
          {"opportunistic-weighted", with_those_within(0.5,
                                                       [](Script& s, DeviceId peer, const Plan&) {
                                                         s.delegate({peer}, 3 * affinity(peer));
                                                         s.own_step(3 * affinity(0));
                                                       })},
          {"gradient replay", with_those_within(0.5, replaying(0.998, 0))},
          {"{name: gradient replay, decay: 0.2}", with_those_within(0.5, replaying(0.2, 0))},
          {"{name: gradient replay, kappa: 7}", with_those_within(0.5, replaying(0.998, 7))},
          {"federated (opportunistic)",
           with_those_within(
               0.5,
               [met = std::set<DeviceId>{0}](Script& s, DeviceId peer, const Plan& plan) mutable {
                 met.insert(peer);
                 ExampleIds held;
                 for (const DeviceId device : met)
                   std::ranges::copy(plan.world.devices->examples(device), back_inserter(held));
                 s.add(s.optimizer.step(s.gradient_on(held)));
               })},
      });
}

TEST(Opportunistic, ExamplesAreCopiedOnceAndCountedAsBytes) {
  const Table copies = Experiment(kWorld)
                           .dry_run({"strategy=federated (opportunistic)", "output.transfers=true"})
                           .table("transfers")
                           .where("kind", "examples");
  EXPECT_EQ(copies.numbers("bytes"), Vector(4, 12 + 12 + (6 * ((3 * 4) + 2))));
}

TEST(Opportunistic, LabelGroupsAreScoredApart) {
  const Results results =
      Experiment(kWorld).run({"strategy=greedy", "evaluate.groups={zero: [0], one: [1]}"});
  const Table groups = results.table("groups");
  EXPECT_DOUBLE_EQ(
      groups.where("group", "zero").number("loss") + groups.where("group", "one").number("loss"),
      2 * results.total("loss"));
  EXPECT_NE(groups.where("group", "zero").number("loss"), results.total("loss"));
}

TEST(MobileFederated, TheServerAveragesOnceAsManyModelsAsClientsHaveCome) {
  Experiment experiment(std::string(kTinyWorld) + R"(
devices: [{count: 1, size: 1, strategy: fl-server}, {count: 2, size: 1, strategy: fl-client}]
contacts: {kind: sequence, repeat: 2})");
  const Plan plan = experiment.plan();
  std::array clients{Script(plan, 1), Script(plan, 2)};
  Vector server = clients[0].weights;
  for (int pass = 0; pass < 2; ++pass) {
    for (Script& client : clients) {
      client.weights = server;
      client.own_step();
    }
    server = oracle::mix(0.5, clients[0].weights, 0.5, clients[1].weights);
  }
  EXPECT_LT(largest_difference(experiment.trained("0"), server), kExact);
  EXPECT_EQ(experiment.run().table("devices").where("device", "1").cell("accuracy"), "");
}

TEST(BroadcastGossip, IsSentOnceAndHeardByAllInRange) {
  Experiment experiment(std::string(kTinyWorld) + R"(
strategy: {name: b-gossip, updates: 2}
devices: [{count: 2, size: 1, step_time: 1s}, {count: 2, size: 1, strategy: passive}]
contacts: {kind: trace, path: trace.csv, when_busy: skip}
output: {transfers: true})");
  // 0 and 1 each start a contact with a passive device, and are then also in range of each other.
  experiment.folder.write("trace.csv",
                          "a,b,start,end\n0,2,0,5\n0,1,0.5,5\n0,3,10,15\n0,1,10.5,15\n");
  const Plan plan = experiment.plan();
  Script sender(plan);
  sender.own_step();
  const Vector first = sender.weights;
  sender.own_step();
  EXPECT_LT(
      largest_difference(experiment.trained("1"), oracle::mix(0.5, first, 0.5, sender.weights)),
      kExact);
  const Results results = experiment.dry_run();
  const Table broadcasts = results.table("transfers").where("to", "all");
  EXPECT_EQ(broadcasts.size(), 2);
  EXPECT_EQ(results.table("devices").where("device", "1").number("bytes_received"),
            broadcasts.sum("bytes"));
  EXPECT_EQ(results.total("payload_bytes"), 2 * 584 * 8);
}

}  // namespace
}  // namespace starling::opportunistic_values_test
