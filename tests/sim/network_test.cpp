#include "sim/network/network.h"

#include <gtest/gtest.h>

#include <map>

#include "sim/network/flows.h"

namespace starling::network_test {
namespace {

/// A network of ten nodes that keeps its transfers. At 8,000 bit/s a byte takes a millisecond.
struct Rig {
  explicit Rig(const NetworkSettings& settings, std::map<DeviceId, NodeCapacity> limits = {},
               std::size_t crowd = Flows::kCrowd)
      : network(
            events, settings, 10, 0,
            [limits = std::move(limits)](DeviceId id) mutable { return limits[id]; }, crowd) {
    network.on_transfer([this](const Transfer& transfer) { transfers.push_back(transfer); });
  }

  void send(Network::LinkId link, DeviceId from, std::int64_t bytes) {
    network.send(link, from, {.bytes = bytes}, [](bool) {});
  }
  void at(Time time, std::function<void()> action) {
    events.at(time, Phase::kContactEnd, kNobody,
              std::cref(actions.emplace_back(std::move(action))));
  }
  /// Runs to the end, and gives each transfer's end in milliseconds.
  std::vector<double> ends() {
    while (events.step()) {
    }
    std::vector<double> ends;
    ends.reserve(transfers.size());
    for (const Transfer& transfer : transfers) {
      ends.push_back(static_cast<double>(transfer.end) / kMillisecond);
    }
    return ends;
  }

  EventQueue events{0};
  Network network;
  std::vector<Transfer> transfers;
  std::deque<std::function<void()>> actions;
};

using Times = std::vector<double>;

TEST(Network, AMessageTakesItsBitsOverTheBandwidthPlusTheLatency) {
  Rig rig({.bandwidth = 2e6, .latency = 10 * kMillisecond});
  rig.send(rig.network.open(0, 1), 0, 796'864);
  EXPECT_EQ(rig.ends(), Times{3197.456});
  EXPECT_EQ(rig.network.free_transfer_time(0, 1, 796'864), 3'197'456'000);
}

TEST(Network, EachDirectionCarriesOneMessageAtATimeInOrder) {
  Rig rig({.bandwidth = 8000, .latency = 5 * kMillisecond});
  const auto link = rig.network.open(0, 1);
  rig.send(link, 0, 100);
  rig.send(link, 0, 10);
  rig.send(link, 1, 50);
  EXPECT_EQ(rig.ends(), (Times{55, 105, 115}));
  EXPECT_EQ(rig.transfers[2].start, 100 * kMillisecond);
}

TEST(Network, AServersUplinkIsSharedAndWhatOneFreesGoesToTheOthers) {
  Rig rig({}, {{0, {.uplink = 8000}}});
  rig.send(rig.network.open(0, 1), 0, 100);
  rig.send(rig.network.open(0, 2), 0, 200);
  rig.send(rig.network.open(0, 3), 0, 400);
  EXPECT_EQ(rig.ends(), (Times{300, 500, 700}));
}

TEST(Network, ASlowClientLeavesItsShareToAFastOne) {
  Rig rig({}, {{0, {.downlink = 8000}}, {1, {.uplink = 2000}}});
  rig.send(rig.network.open(0, 1), 1, 100);
  rig.send(rig.network.open(0, 2), 2, 150);
  EXPECT_EQ(rig.ends(), (Times{200, 400}));
}

TEST(Network, ALateFlowSlowsAnEarlyOne) {
  Rig rig({}, {{0, {.uplink = 8000}}});
  rig.send(rig.network.open(0, 1), 0, 100);
  rig.at(60 * kMillisecond, [&] { rig.send(rig.network.open(0, 2), 0, 100); });
  EXPECT_EQ(rig.ends(), (Times{140, 200}));
}

TEST(Network, ACutWastesWhatHadBeenSent) {
  Rig rig({.bandwidth = 8000, .latency = 30 * kMillisecond});
  const auto link = rig.network.open(0, 1);
  for (const std::int64_t bytes : {50, 100, 100}) rig.send(link, 0, bytes);
  rig.at(70 * kMillisecond, [&] { rig.network.close(link); });
  EXPECT_EQ(rig.ends(), (Times{70, 70}));
  EXPECT_EQ(rig.network.traffic(), (Traffic{.messages = 2, .bytes_sent = 70, .bytes_wasted = 70}));
}

TEST(Network, AMessageThatLandsAsItsContactEndsIsDelivered) {
  Rig rig({.bandwidth = 8000});
  const auto link = rig.network.open(0, 1);
  rig.at(100 * kMillisecond, [&] { rig.network.close(link); });
  rig.send(link, 0, 100);
  rig.ends();
  EXPECT_EQ(rig.network.traffic().bytes_delivered, 100);
}

TEST(Network, LosesTheGivenShareOfMessages) {
  Rig rig({.loss = 0.25});
  const auto link = rig.network.open(0, 1);
  for (int i = 0; i < 10'000; ++i) rig.send(link, 0, 1);
  rig.ends();
  EXPECT_NEAR(static_cast<double>(rig.network.traffic().bytes_wasted), 2500, 170);
}

TEST(Network, ConservesBytesAndKeepsToCapacityUnderRandomLoad) {
  for (RandomKey seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Rig rig({.bandwidth = 16'000, .latency = random.below(kSecond / 10), .loss = 0.1},
            {{0, {8000, 8000}}, {1, {.uplink = 3000}}, {2, {.downlink = 5000}}});
    for (int i = 0; i < 60; ++i) {
      rig.at(random.below(5 * kSecond), [&] {
        const std::vector<DeviceId> pair = random.sample(4, 2);
        const auto link = rig.network.open(pair[0], pair[1]);
        for (int k = 0; k < 3; ++k) rig.send(link, pair[random.below(2)], 1 + random.below(400));
        rig.at(rig.events.now() + random.below(kSecond), [&, link] { rig.network.close(link); });
      });
    }
    const double last_ms = rig.ends().back();
    const Traffic& traffic = rig.network.traffic();
    NodeTraffic nodes;
    for (DeviceId id = 0; id < 4; ++id) {
      nodes.bytes_sent += rig.network.traffic(id).bytes_sent;
      nodes.bytes_received += rig.network.traffic(id).bytes_received;
    }
    EXPECT_GT(traffic.bytes_wasted, 0);
    EXPECT_EQ(traffic.bytes_sent, traffic.bytes_delivered + traffic.bytes_wasted);
    EXPECT_EQ(nodes.bytes_sent, traffic.bytes_sent);
    EXPECT_EQ(nodes.bytes_received, traffic.bytes_delivered);
    EXPECT_LE(rig.network.traffic(1).bytes_sent, last_ms * 3 / 8);
  }
}

/// Node 0 serves the others, some of which have limits of their own. Some links are cut, and some
/// join two clients. Each message has another length, by which its transfer is found.
std::map<std::int64_t, Transfer> transfers_around_a_server(RandomKey seed, std::size_t crowd) {
  Random random(seed);
  Rig rig({.bandwidth = 6000, .latency = kSecond / 50},
          {{0, {9000, 7000}}, {1, {500, 700}}, {2, {.uplink = 2000}}, {3, {.downlink = 1500}}},
          crowd);
  for (std::int64_t bytes = 100; bytes < 200; ++bytes) {
    const auto client = static_cast<DeviceId>(1 + random.below(9));
    const DeviceId other = random.below(20) == 0 ? 1 + (client % 9) : 0;
    const DeviceId from = random.below(2) == 0 ? client : other;
    const Time start = random.below(8 * kSecond);
    const Time length = random.below(5) == 0 ? random.below(kSecond) : 1000 * kSecond;
    rig.at(start, [=, &rig] {
      const auto link = rig.network.open(other, client);
      rig.send(link, from, bytes);
      rig.at(start + length, [&rig, link] { rig.network.close(link); });
    });
  }
  rig.ends();
  std::map<std::int64_t, Transfer> by_length;
  for (const Transfer& transfer : rig.transfers) by_length[transfer.packet.bytes] = transfer;
  return by_length;
}

TEST(Network, ACrowdedPortSharesAsAnyOtherDoes) {
  for (RandomKey seed = 0; seed < 60; ++seed) {
    const auto plain = transfers_around_a_server(seed, 1000);
    const auto crowded = transfers_around_a_server(seed, 1 + (seed % 4));
    ASSERT_GT(plain.size(), 90);  // One that is cut before its first byte leaves no record.
    ASSERT_EQ(crowded.size(), plain.size());
    for (const auto& [length, transfer] : plain) {
      // Each end is rounded to a nanosecond, and may pass that on to the 99 other flows.
      ASSERT_LE(std::abs(crowded.at(length).end - transfer.end), 100) << seed << ' ' << length;
      ASSERT_EQ(crowded.at(length).bytes_on_air, transfer.bytes_on_air) << seed << ' ' << length;
    }
  }
}

TEST(Network, LimitsThatNeverBindChangeNothing) {
  // Without limits a message's arrival is worked out as it starts, and with them it is a flow.
  const auto play = [](RandomKey seed, double limit) {
    Random random(seed);
    Rig rig({.bandwidth = 8000, .latency = random.below(2) * kSecond / 10, .loss = 0.2},
            {{0, {limit, limit}}, {1, {limit, limit}}});
    for (int i = 0; i < 40; ++i) {
      const std::vector<DeviceId> pair = random.sample(3, 2);
      const Time start = random.below(5 * kSecond);
      const Time end = start + random.below(kSecond);
      rig.at(start, [=, &rig] {
        const auto link = rig.network.open(pair[0], pair[1]);
        for (int k = 0; k < 4; ++k) rig.send(link, pair[k / 3], 100 + (7 * i) + k);
        rig.at(end, [&rig, link] { rig.network.close(link); });
      });
    }
    const Times ends = rig.ends();
    return std::pair(ends, rig.network.traffic());
  };
  for (RandomKey seed = 0; seed < 30; ++seed)
    EXPECT_EQ(play(seed, kUnlimited), play(seed, 1e9)) << seed;
}

// Rates are max-min fair exactly if each flow is the fastest on some full resource that it uses.
TEST(FairShare, EveryFlowHasABottleneck) {
  for (RandomKey seed = 0; seed < 200; ++seed) {
    Random random(seed);
    std::vector<double> capacities(6);
    for (double& capacity : capacities) capacity = random.uniform(1, 10);
    std::vector<std::vector<int>> routes(1 + random.below(12));
    for (auto& route : routes) route = random.sample(6, 2);
    constexpr double kCeiling = 3;
    const std::vector<double> rates = max_min_rates(routes, capacities, kCeiling);
    std::vector<double> load(6);
    std::vector<double> fastest(6);
    for (std::size_t flow = 0; flow < routes.size(); ++flow) {
      for (const int resource : routes[flow]) {
        load[resource] += rates[flow];
        fastest[resource] = std::max(fastest[resource], rates[flow]);
      }
    }
    for (std::size_t flow = 0; flow < routes.size(); ++flow) {
      bool limited = rates[flow] == kCeiling;
      for (const int resource : routes[flow]) {
        ASSERT_LE(load[resource], capacities[resource] + 1e-9) << "seed " << seed;
        limited = limited || (load[resource] > capacities[resource] - 1e-9 &&
                              rates[flow] > fastest[resource] - 1e-9);
      }
      ASSERT_TRUE(limited && rates[flow] <= kCeiling) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace starling::network_test
