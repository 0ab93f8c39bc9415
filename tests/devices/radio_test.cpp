#include <gtest/gtest.h>

#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling::radio_test {
namespace {

using Numbers = std::vector<double>;
using Words = std::vector<std::string>;

// No contact here is long enough for the model's 40 MB each way, so the channel is never idle.
constexpr const char* kPassing = R"(
data: {name: synthetic, features: 1000, examples: 20, test_examples: 10}
model: {name: layers, layers: [{dense: 10000}, relu]}
devices: {count: 2}
strategy: gossip
contacts:
  {kind: trace, format: bonnmotion, path: moves, range: 45m, duration_known: {history: 0}}
network: {radio: bluetooth-le}
output: {transfers: true, contacts: true}
)";

/// One device drives through the other's place at 10 m/s, which is a metre for each setting of the
/// rate. It comes into range after 10 s.
Results pass_by(const std::string& radio, int range) {
  Experiment experiment(kPassing);
  experiment.folder.write("moves", text("0 0 0\n0 {} 0 100 {} 0\n", -100 - range, 900 - range));
  return experiment.dry_run({"network.radio=" + radio, text("contacts.range={}m", range)});
}

/// Each pair is a rate in Mbps, and the tenths of a second for which it is the best that reaches.
double bytes_at(double efficiency, const std::vector<std::pair<double, int>>& stretches) {
  double bits = 0;
  for (const auto& [rate, tenths] : stretches) bits += rate * 1e5 * tenths;
  return efficiency * bits / 8;
}

// Each of the two cut messages counts its last, partial byte as a whole.
constexpr double kRounding = 2;

TEST(PassingBy, BluetoothCarriesTheWorkedBytes) {
  // The modes reach 17.9, 27.4 and 49.7 m, and the first 1.1 s of the 9 go on finding and
  // connecting.
  const double worked = bytes_at(0.7, {{2, 35}, {0.5, 20}, {0.125, 24}});
  EXPECT_DOUBLE_EQ(worked, 726'250);
  const Results results = pass_by("bluetooth-le", 45);
  EXPECT_NEAR(results.total("bytes_sent"), worked, kRounding);
  const Table sides = results.table("contacts");
  EXPECT_NEAR(sides.number("end_s") - sides.number("start_s"), 9, 1e-6);
  EXPECT_NEAR(sides.number("opened_s"), 11, 1e-6);
  EXPECT_EQ(sides.cells("outcome"), (Words{"cut", "cut"}));
}

TEST(PassingBy, WiFiDirectCarriesTheWorkedBytes) {
  // The modes reach 29.8, 32.5, 45.7, 64.2, 82.9, 98.4, 116.6 and 127.0 m. It starts at 70 m.
  const double worked =
      bytes_at(0.5, {{54, 59}, {48, 6}, {36, 26}, {24, 38}, {18, 24}, {12, 16}, {9, 18}, {6, 3}});
  EXPECT_DOUBLE_EQ(worked, 38'287'500);
  EXPECT_NEAR(pass_by("wifi-direct", 120).total("bytes_sent"), worked, kRounding);
}

TEST(PassingBy, WiFiForVehiclesCarriesTheWorkedBytes) {
  // The modes reach 92.9, 101.2, 142.3, 200.1, 258.5 and 306.5 m. It starts at 299 m.
  const double worked =
      bytes_at(0.5, {{27, 185}, {24, 18}, {18, 82}, {12, 116}, {9, 116}, {6, 82}});
  EXPECT_DOUBLE_EQ(worked, 61'443'750);
  EXPECT_NEAR(pass_by("802.11p", 300).total("bytes_sent"), worked, kRounding);
}

// A byte takes a millisecond on a free channel. A greeting has 124 bytes, and a model 1,024.
class Channel : public testing::Test {
 protected:
  Results play(const std::string& rows, const Assignments& assignments = {}) {
    experiment_.folder.write("trace.csv", "a,b,start,end\n" + rows);
    return experiment_.dry_run(assignments);
  }
  Numbers arrivals(const std::string& rows, const Assignments& assignments = {}) {
    return play(rows, assignments).table("transfers").where("from", "0").numbers("end_s");
  }

  Experiment experiment_{R"(
data: {name: synthetic, features: 24, examples: 100, test_examples: 10}
model: logistic
devices: {count: 4}
strategy: gossip
contacts: {kind: trace, path: trace.csv}
network:
  radio: {name: bluetooth-le, modes: [[8kbps, -80]], efficiency: 1, distance: 5m, discovery: 0, connection: 0}
output: {transfers: true, contacts: true}
)"};
};

TEST_F(Channel, TheTwoDirectionsOfALinkShareIt) {
  EXPECT_EQ(arrivals("0,1,0,60\n"), (Numbers{0.248, 2.296}));
}

TEST_F(Channel, PairsShareItOnlyIfTheyHearEachOther) {
  EXPECT_EQ(arrivals("0,1,0,60\n2,3,0,60\n"), (Numbers{0.248, 2.296}));
  // Devices 1 and 2 are in range, though too busy to talk.
  EXPECT_EQ(arrivals("0,1,0,60\n2,3,0,60\n1,2,0,60\n"), (Numbers{0.496, 4.592}));
}

TEST_F(Channel, TheBandwidthCapsEachMessage) {
  EXPECT_EQ(arrivals("0,1,0,60\n", {"network.bandwidth=2kbps"}), (Numbers{0.496, 4.592}));
}

TEST_F(Channel, GossipPlansForBothDirections) {
  EXPECT_EQ(play("0,1,0,2.296\n").table("contacts").cell("outcome"), "used");
  EXPECT_EQ(play("0,1,0,2.295\n").table("contacts").cell("reason"), "time");
}

TEST_F(Channel, FindingAndConnectingTakeTime) {
  const Assignments slow{"network.radio.discovery=3s", "network.radio.connection=2s"};
  EXPECT_EQ(arrivals("0,1,0,60\n", slow), (Numbers{5.248, 7.296}));
  const auto reasons = [&](const std::string& rows) {
    return play(rows, slow).table("contacts").cells("reason");
  };
  EXPECT_EQ(reasons("0,1,0,2.9\n"), (Words{"undiscovered", "undiscovered"}));
  EXPECT_EQ(reasons("0,1,0,4.9\n"), (Words{"connecting", "connecting"}));
  EXPECT_EQ(reasons("0,1,0,5.1\n"), (Words{"no_greeting", "no_greeting"}));
}

TEST_F(Channel, WhatItCannotModelIsRefused) {
  const auto is_refused = [&](const Assignments& assignments, const std::string& cause) {
    return refuses([&] { play("0,1,0,60\n", assignments); }, {cause});
  };
  const std::string walk = "contacts={kind: random-waypoint, area: [99m, 99m], range: 60m}";
  EXPECT_TRUE(is_refused({"contacts=ring", "stop.rounds=1"}, "these links are permanent"));
  EXPECT_TRUE(is_refused({"network.radio=wifi-direct"}, "give network.radio.distance"));
  EXPECT_TRUE(is_refused({walk, "stop.time=1s"}, "is not used where devices have places"));
  EXPECT_TRUE(is_refused({walk, "stop.time=1s", "network.radio=bluetooth-le"},
                         "contacts.range is 60m, but this radio reaches only 49.7m"));
  EXPECT_TRUE(is_refused({"network.radio.modes=[2Mbps, -70]"}, "each with its sensitivity"));
  EXPECT_TRUE(is_refused({"network.radio=bluetooth"}, "bluetooth-le"));
}

}  // namespace
}  // namespace starling::radio_test
