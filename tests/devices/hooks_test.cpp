#include <set>

#include "devices/api.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/random_world.h"
#include "tests/support/worlds/world_checks.h"

// What the hooks of the strategy API cost in time and bytes.
namespace starling::hooks_test {
namespace {

using Numbers = std::vector<double>;
using Words = std::vector<std::string>;

// The model has 5 x 4 + 4 parameters and then 4 x 3 + 3, and a byte takes a millisecond.
constexpr const char* kSmallFederation = R"(
data: {name: synthetic, features: 5, classes: 3, examples: 40, test_examples: 9}
model: {name: layers, layers: [{dense: 4}, relu], sizes: 1}
train: {batch_size: full}
devices: {count: 4, step_time: 1s}
strategy: fedavg
network: {bandwidth: 8kbps}
stop: {rounds: 2}
output: {transfers: true}
)";

TEST(PrivateParameters, CostNoBytesUnderAnyCodec) {
  const Experiment experiment(kSmallFederation);
  const auto payload_of_an_upload = [&](const std::string& codec) {
    const Results results =
        experiment.dry_run({text("strategy={{name: private-head, uplink: {}}}", codec)});
    const double downloads = 8 * 24 * 4;
    return (results.total("payload_bytes") - downloads) / 8;
  };
  EXPECT_EQ(payload_of_an_upload("float32"), 24 * 4);
  EXPECT_EQ(payload_of_an_upload("sign"), 4 + (24 / 8));
  EXPECT_EQ(payload_of_an_upload("{name: top-k, share: 0.5}"), (12 * 4) + 8);
}

TEST(ManyServers, EachHasItsOwnClientsAndTheSlowestEndsARound) {
  const Results results = Experiment(kSmallFederation)
                              .dry_run({"strategy=clusters", "network.bandwidth=unlimited",
                                        "devices.step_time={cycle: [1s, 1s, 3s, 2s]}"});
  const Table uploads = results.table("transfers").where("kind", "update");
  EXPECT_EQ(uploads.where("to", "server-0").numbers("end_s"), (Numbers{1, 1, 2, 2}));
  EXPECT_EQ(uploads.where("to", "server-1").cells("from"), (Words{"3", "2", "3", "2"}));
  EXPECT_EQ(results.total("time_s"), 6);
  EXPECT_EQ(results.total("rounds"), 2);
}

TEST(ManyServers, ATierAddsItsTransfersToARound) {
  const Experiment experiment(kSmallFederation);
  // A model and its two fields take 12 + 16 + 12 + 39 x 4 bytes, each way.
  EXPECT_EQ(experiment.dry_run().total("time_s"), 2.784);
  const Results tiers = experiment.dry_run({"strategy=two-tier"});
  EXPECT_EQ(tiers.total("time_s"), 3.568);
  EXPECT_EQ(tiers.table("transfers").where("to", "server-2").size(), 4);
}

TEST(ManyServers, AWrongArrangementIsRefused) {
  Experiment experiment(kSmallFederation);
  EXPECT_TRUE(refuses([&] { experiment.plan({"strategy=clusters", "devices.count=1"}); },
                      {"clusters arranges its servers so that one has no clients"}));
}

TEST(Metrics, ADryRunHasTheirRowsWithoutComputedValues) {
  const Experiment experiment(kSmallFederation);
  EXPECT_FALSE(experiment.dry_run().files.contains("metrics.csv"));
  const Table rows = experiment.dry_run({"strategy=drift"}).table("metrics").where("device", "2");
  EXPECT_EQ(rows.header(), (Words{"run", "time_s", "device", "name", "value"}));
  EXPECT_EQ(rows.numbers("time_s"), (Numbers{1.196, 2.588}));
  EXPECT_EQ(rows.cells("value"), (Words{"", ""}));
}

TEST(DeliveryStages, SeeAllWeightsThatAnyStrategySends) {
  const auto use_seven_bits = [](Departure& leaving) {
    leaving.part.encoding = encoding_at(7, 32);
  };
  const int strategies = static_cast<int>(Experiment("").catalog.strategies.descriptions().size());
  std::set<std::string> kinds;
  for (int seed = 0; seed < strategies; ++seed) {
    const std::string world = random_world(seed, /*for_dry_run=*/true).yaml();
    Experiment experiment(world);
    // There a client may get the sum of changes that have each passed the stages already.
    if (to_yaml(experiment.plan().resolved).find("of: changes") != std::string::npos) continue;
    experiment.catalog.add_stage({.place = DeliveryStage::Place::kMask,
                                  .make = [&](const Settings&) { return use_seven_bits; }});
    if (reads_values(experiment.plan())) continue;
    const Table sent = experiment.dry_run().table("transfers");
    EXPECT_EQ(sent.where("bits", "7").size() + sent.where("bits", "").size(), sent.size()) << seed;
    for (const std::string& kind : sent.where("bits", "7").cells("kind")) kinds.insert(kind);
  }
  for (const char* kind :
       {"gradient_request", "gradient", "swap_offer", "model", "global_model", "update"})
    EXPECT_TRUE(kinds.contains(kind)) << kind;
}

TEST(Catalog, APlugInTakesOverABuiltInNameButNotItsOwn) {
  Experiment experiment(kSmallFederation);
  StrategyRegistry& strategies = experiment.catalog.strategies;
  strategies.add({.name = "FedAvg"}, {.make_device = make<Device>()});
  EXPECT_FALSE(strategies.choose(Node::string("fedavg"), "").maker->make_server);
  EXPECT_THROW(strategies.add({.name = "fedavg"}, {}), std::invalid_argument);
}

}  // namespace
}  // namespace starling::hooks_test
