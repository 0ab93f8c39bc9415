#include <gtest/gtest.h>

#include <algorithm>

#include "sim/io/strings.h"
#include "tests/support/worlds/catalog_worlds.h"
#include "tests/support/worlds/world_checks.h"

namespace starling::unknown_lengths_test {
namespace {

// Contacts are short and the link is slow, so that a strategy which sends anything is cut off.
constexpr const char* kHurried = R"(
data: {name: synthetic, features: 20, classes: 3, examples: 96, test_examples: 12}
model: {name: layers, layers: [{dense: 20}, batch_norm, relu], sizes: 4}
devices: {count: 8, size: 4, power: {cycle: [4, 2, 3]}, step_time: 100ms}
contacts:
  {kind: random-waypoint, area: [30m, 30m], range: 8m, speed: 9m/s, pause: 0, duration_known: false}
network: {bandwidth: 30kbps, latency: 10ms}
stop: {time: 90s}
output: {transfers: true, contacts: true, devices: all}
)";

/// Permanent links have no length, so there it is churn that cuts transfers.
Assignments world_for(const std::string& name, const Strategy& strategy) {
  Assignments world{text("strategy=\"{}\"", name)};
  if (name.starts_with("fl-"))
    world.emplace_back("devices.strategy={cycle: [fl-server, fl-client]}");
  if (strategy.is_personal) world.emplace_back("data.local_test=0.1");
  if (strategy.needs_public_examples) world.emplace_back("data.public=0.1");
  if (name == "feddf") world.emplace_back("strategy.server_steps=3");
  if (name == "flexlora") world = world + kLowRankModel + Assignments{"model.sizes=4"};
  if (strategy.pace() == Pace::kContacts && !strategy.make_server) return world;
  world.insert(world.end(), {"contacts=ring", "stop.time=20s", "stop.rounds=20"});
  if (!strategy.has(&GraphStrategy::needs_steady_links))
    world.emplace_back("availability={kind: on-off, mean_on: 2s, mean_off: 200ms}");
  return world;
}

TEST(UnknownLengths, LeaveEveryStepAndByteInTheTableOfContactsUnderEveryStrategy) {
  const Experiment experiment(kHurried, Experiment::kSharedKeys);
  const auto& strategies = experiment.catalog.strategies;
  for (const Description& entry : strategies.descriptions()) {
    SCOPED_TRACE(entry.name);
    const Strategy& strategy = *strategies.choose(Node::string(entry.name), "").maker;
    const Results results = experiment.run(world_for(entry.name, strategy));
    ASSERT_EQ(results.table("summary").cell("error"), "");
    expect_every_byte_accounted_for(results);
    const Table transfers = results.table("transfers");
    const bool sends_more_than_greetings =
        transfers.size() > transfers.where("kind", "greeting").size();
    if (!sends_more_than_greetings || strategy.has(&GraphStrategy::needs_steady_links)) continue;
    const Table cut = transfers.where("outcome", "cut");
    EXPECT_GT(cut.size(), cut.where("kind", "greeting").size());
    EXPECT_GT(results.table("contacts").where("outcome", "cut").size(), 0);
  }
}

}  // namespace
}  // namespace starling::unknown_lengths_test
