#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "devices/federation/selection/client_index.h"
#include "devices/runtime/server_rounds.h"
#include "sim/io/strings.h"
#include "sim/network/contention.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/catalog_worlds.h"

namespace starling::growth_test {
namespace {

using FlowId = Contention::FlowId;

/// The radio's rule of sharing, straight from its definition.
struct PlainContention {
  bool hears(FlowId flow, const std::vector<DeviceId>& devices) const {
    return std::ranges::any_of(flows.at(flow), [&](DeviceId end) {
      return std::ranges::any_of(devices, [&](DeviceId device) {
        const auto contact = until.find(std::minmax(end, device));
        return end == device || (contact != until.end() && contact->second > now);
      });
    });
  }
  std::vector<FlowId> heard_at(const std::vector<DeviceId>& devices) const {
    std::vector<FlowId> heard;
    for (const auto& [id, ends] : flows) {
      if (hears(id, devices)) heard.push_back(id);
    }
    return heard;
  }

  Time now = 0;
  std::map<std::pair<DeviceId, DeviceId>, Time> until;
  std::map<FlowId, std::vector<DeviceId>> flows;
};

TEST(Growth, ARadiosRunningCountsOfSharersAreTheTrueOnes) {
  for (const int devices : {6, 25, 120}) {
    Random random(devices);
    Contention kept;
    PlainContention plain;
    std::map<FlowId, int> read;
    for (FlowId id = 0; id < 300; ++id) {
      kept.advance_to(plain.now += random.below(2));
      const std::vector<int> ends = random.sample(devices, 2 + static_cast<int>(random.below(3)));
      if (random.below(3) == 0) {
        kept.add_flow(id, plain.flows[id] = ends);
        ASSERT_EQ(kept.sharers_of(id), plain.heard_at(ends));
      } else if (plain.flows.size() > 20) {
        const auto gone = plain.flows.extract(std::next(plain.flows.begin(), random.below(20)));
        ASSERT_EQ(kept.remove_flow(gone.key()), plain.heard_at(gone.mapped()));
      }
      const std::vector<int> pair = random.sample(devices, 2);
      const Time end = plain.now + 1 + random.below(15);
      kept.add_contact(pair[0], pair[1], end);
      Time& until = plain.until[std::minmax(pair[0], pair[1])];
      until = std::max(until, end);
      for (const FlowId flow : kept.changed_near(pair[0], pair[1])) {
        ASSERT_TRUE(plain.hears(flow, pair));
        read[flow] = kept.read_count(flow);
      }
      for (const FlowId flow : plain.heard_at(pair))
        ASSERT_EQ(read[flow], plain.heard_at(plain.flows.at(flow)).size());
    }
  }
}

TEST(Growth, AContactInACrowdChangesOnlyTheFlowsOfItsTwoDevices) {
  Contention crowd;
  for (DeviceId a = 0; a < 100; a += 2) crowd.add_flow(a, {a, a + 1});
  for (DeviceId a = 0; a < 100; a += 2) EXPECT_EQ(crowd.read_count(a), 1);
  int changes = 0;
  for (DeviceId a = 0; a < 100; ++a) {
    for (DeviceId b = 0; b < a; ++b) {
      crowd.add_contact(a, b, kNever);
      for (const FlowId flow : crowd.changed_near(a, b)) changes += crowd.read_count(flow) > 0;
    }
  }
  EXPECT_EQ(changes, 50 * 49);
  EXPECT_EQ(crowd.read_count(0), 50);
}

ClientIndex random_index(int clients) {
  Random random(1);
  ClientIndex index;
  // Some are set twice and some erased, and the last trait has ties.
  for (int change = 0; change < 3 * clients; ++change) {
    const auto client = static_cast<DeviceId>(random.below(clients + (clients / 4)));
    index.set(client,
              {random.uniform(), random.uniform(), -1.0 - static_cast<double>(random.below(3))});
    if (random.below(7) == 0) index.erase(client);
  }
  return index;
}

double mixed_weight(const ClientIndex::Traits& traits) {
  return std::max(0.0, (traits[0] + (traits[1] / 2) - 0.3) / -traits[2]);
}

TEST(Growth, AnIndexFindsTheHeaviestClients) {
  const ClientIndex index = random_index(300);
  std::vector<DeviceId> all;
  double total = 0;
  for (const auto& [client, traits] : index.clients()) {
    all.push_back(client);
    total += traits.front();
  }
  EXPECT_NEAR(index.total(), total, 1e-9);
  std::ranges::sort(all, std::greater(),
                    [&](DeviceId client) { return mixed_weight(index.clients().at(client)); });
  all.resize(100);
  EXPECT_EQ(index.heaviest(100, mixed_weight), all);
}

TEST(Growth, AnIndexDrawsByWeightWithoutReplacement) {
  const ClientIndex index = random_index(12);
  std::map<DeviceId, double> weights;
  double total = 0;
  for (const auto& [client, traits] : index.clients())
    total += weights[client] = mixed_weight(traits);
  constexpr int kDraws = 40'000;
  for (const auto draw : {&ClientIndex::draw, &ClientIndex::draw_in_one_pass}) {
    std::map<DeviceId, std::array<double, 2>> shares;
    for (int key = 0; key < kDraws; ++key) {
      const std::vector<DeviceId> drawn = (index.*draw)(2, mixed_weight, Random(subkey(0, key)));
      for (const int place : {0, 1}) shares[drawn.at(place)][place] += 1.0 / kDraws;
    }
    for (const auto& [client, weight] : weights) {
      double second = 0;
      for (const auto& [first, its_weight] : weights)
        second += first == client ? 0 : its_weight / total * weight / (total - its_weight);
      // Four standard errors.
      EXPECT_NEAR(shares[client][0], weight / total, 4 * std::sqrt(weight / total / kDraws));
      EXPECT_NEAR(shares[client][1], second, 4 * std::sqrt(second / kDraws));
    }
    EXPECT_EQ((index.*draw)(100, mixed_weight, Random(0)).size(),
              std::ranges::count_if(weights, [](const auto& entry) { return entry.second > 0; }));
  }
}

TEST(Growth, ChoosingAClientWeighsFewOfThem) {
  const auto weighings_among = [](int clients) {
    const ClientIndex index = random_index(clients);
    int weighings = 0;
    double least = 0;
    const auto weight = [&](const ClientIndex::Traits& traits) {
      ++weighings;
      return mixed_weight(traits) < least ? 0 : mixed_weight(traits);
    };
    least = 0.95 * mixed_weight(index.clients().at(index.heaviest(1, weight).front()));
    for (int key = 0; key < 20; ++key) index.draw(1, weight, Random(key));
    return weighings;
  };
  EXPECT_LT(weighings_among(30'000), 3 * weighings_among(1000));
}

const std::string kFederation = R"(
data: {name: synthetic, features: 2, classes: 2, examples: 4000, test_examples: 10}
model: logistic
train: {batch_size: full}
strategy: fedavg
devices: {count: 2, step_time: 1s}
stop: {rounds: 1}
)";

TEST(Growth, ChancesByExamplesHoldInALargePool) {
  // Of three places a round, the first client is certain of one, and the others share two.
  const Results results =
      Experiment(kFederation)
          .dry_run({"devices=[{count: 1, partition: {kind: labels, examples: 4000}},"
                    " {count: 1, partition: {kind: labels, examples: 1600}},"
                    " {count: 1200, partition: {kind: labels, examples: 2}}]",
                    "strategy={name: fedavg, selection: by-examples, clients_per_round: 3}",
                    "stop.rounds=1600"});
  const std::vector<double> steps =
      results.table("devices").where("round", "1600").numbers("steps");
  EXPECT_EQ(results.total("steps"), 3 * 1600);
  EXPECT_EQ(steps[0], 1600);
  EXPECT_NEAR(steps[1] / 1600, 0.8, 0.04);  // Four standard errors.
}

TEST(Growth, ALargePoolsSelectorFollowsWhoIsBusyOrOffline) {
  const Assignments world{"devices={count: 1500, step_time: {lognormal: [1s, 0.5]}}",
                          "data.partition={kind: labels, examples: 2}", "stop.rounds=3000",
                          "availability={kind: on-off, mean_on: 10s, mean_off: 10s}",
                          "strategy={name: fedasync, concurrency: 100}"};
  const Experiment experiment(kFederation);
  // With equal clients it draws as the uniform one does, so the same work takes about as long.
  EXPECT_NEAR(
      experiment.dry_run(world + Assignments{"strategy.selection=by-examples"}).total("time_s") /
          experiment.dry_run(world).total("time_s"),
      1, 0.05);
}

TEST(Growth, RunsThatCouldNeverEndAreRefused) {
  Experiment experiment(kFederation);
  const Assignments crowd{"devices.count=4000"};
  const Assignments ring{"strategy=d-psgd", "contacts=ring"};
  const Assignments fast{"devices.step_time=1ns", "stop={time: 1h}"};
  for (const auto& [assignments, cause] : std::vector<std::pair<Assignments, std::string>>{
           {{"evaluate.every=1ns"}, "evaluate.every gives more than the limit of 10000000 eval"},
           {ring + Assignments{"evaluate.every=1ns"}, "evaluations"},
           {{"evaluate.every=1ns", "strategy=fedasync"}, "evaluations"},
           {{"evaluate.every=1ms", "strategy={name: fedavg, period: 1d}"}, "evaluations"},
           {{"evaluate.every_rounds=2", "stop.rounds=30000000"}, "evaluate.every_rounds gives"},
           {crowd + Assignments{"evaluate.every=1s", "stop={time: 100d}"}, "rows"},
           {crowd + Assignments{"evaluate.every_rounds=1", "stop.rounds=3000000"}, "rows"},
           {fast, "unit of step_time"},
           {ring + fast, "unit of step_time"},
           {crowd + Assignments{"stop.rounds=1000000000"}, "steps"},
           {{"train.epochs=100000", "stop.rounds=100000"}, "steps or epochs"},
           {ring + Assignments{"strategy={name: d-psgd, steps: 100000}", "stop.rounds=100000"},
            "steps or epochs"},
           {{"strategy={name: hierarchical, edges: 2, edge_rounds: 100000000}", "stop.rounds=100"},
            "steps or epochs"}}) {
    EXPECT_TRUE(refuses([&] { experiment.plan(assignments); }, {cause})) << joined(assignments);
  }
}

TEST(Growth, RunsThatOnlyLookEndlessAreAccepted) {
  Experiment experiment(kFederation);
  for (const Assignments& assignments : std::vector<Assignments>{
           {"evaluate.every_rounds=1", "stop={rounds: 1000000000, accuracy: 0.9}"},
           {"devices.step_time=1ns", "stop={time: 1h, rounds: 10}"},
           {"devices.step_time=1ns", "stop={time: 1h}", "network.bandwidth=1kbps"},
           {"devices.step_time={cycle: [1ns, 1s]}", "stop={time: 1h}"},
           {"devices.step_time=1d", "strategy={name: fedavg, deadline: 1s}", "evaluate.every=1ms"},
           {"devices.count=4000", "strategy=fedasync", "stop.rounds=4000",
            "evaluate.every=10us"}}) {
    EXPECT_TRUE(is_accepted(experiment, assignments)) << joined(assignments);
  }
}

TEST(Growth, EvaluationsFailAtOnceIfRoundsTurnOutToBeTooLong) {
  const Results results =
      Experiment(kFederation)
          .dry_run({"devices.step_time=0", "network.bandwidth=1bps", "evaluate.every=1us"});
  EXPECT_NE(results.files.at("summary.csv").find("limit of 10000000 evaluations"),
            std::string::npos);
}

TEST(Growth, EachOfManyClientsMayEndARoundInOneInstant) {
  InstantRounds rounds;
  constexpr int kClients = 200'000;
  for (int round = 0; round < kMaxRoundsInAnInstant + kClients; ++round) rounds.count(1, kClients);
  EXPECT_THROW(rounds.count(1, kClients), RunError);
}

}  // namespace
}  // namespace starling::growth_test
