#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "sim/contacts/walkers.h"
#include "tests/support/assertions.h"
#include "tests/support/contact_lists.h"

namespace starling::mobility_test {
namespace {

Encounters all_of(Proximity proximity) {
  Encounters all;
  while (const std::optional<Encounter> next = proximity.next()) all.push_back(*next);
  return all;
}

Walker along_x(double from, double speed, double y) {
  return [=, second = 0]() mutable {
    const int start = std::exchange(second, second + 7);
    return Leg{start * kSecond,
               second * kSecond,
               {from + (speed * start), y},
               {from + (speed * second), y}};
  };
}

TEST(Proximity, FindsExactCrossingTimesAcrossLegs) {
  // They pass 6 m apart, so they are within 10 m while their gap along x is within 8 m.
  const Encounters found =
      all_of({{along_x(0, 0.5, 0), along_x(100, -0.5, 6)}, {10, 0.5, 10, 200 * kSecond}, 0});
  ASSERT_EQ(found.size(), 1);
  EXPECT_NEAR(to_seconds(found[0].start), 92, 1e-8);
  EXPECT_NEAR(to_seconds(found[0].end), 108, 1e-8);
}

TEST(Proximity, AgreesWithComparingAllPairsEverySecond) {
  constexpr int kDevices = 25;
  constexpr Time kEnd = 600 * kSecond;
  std::vector<Walker> walkers(kDevices);
  for (int i = 0; i < kDevices; ++i) {
    walkers[i] = i % 2 == 0 ? levy_walker(i, {200, 100}, 2, {1, 5, 300}, {1, 1, 60})
                            : waypoint_walker(i, {200, 100}, 2, 5 * kSecond);
  }
  const Encounters found = all_of({walkers, {15, 2, 28, kEnd}, 0});
  ASSERT_GT(found.size(), 200);
  EXPECT_TRUE(std::ranges::is_sorted(found, {}, &Encounter::start));
  std::vector<Leg> legs(kDevices);
  for (Time time = kSecond / 3; time < kEnd; time += kSecond) {
    std::vector<Edge> near;
    for (int b = 0; b < kDevices; ++b) {
      while (legs[b].end <= time) legs[b] = walkers[b]();
      const Point here = legs[b].at(time);
      ASSERT_TRUE(here.x >= 0 && here.x <= 200 && here.y >= 0 && here.y <= 100);
      for (int a = 0; a < b; ++a) {
        const Point there = legs[a].at(time);
        if (std::hypot(here.x - there.x, here.y - there.y) <= 15) near.emplace_back(a, b);
      }
    }
    std::vector<Edge> listed;
    for (const Encounter& encounter : found) {
      if (encounter.start <= time && time <= encounter.end)
        listed.emplace_back(encounter.a, encounter.b);
    }
    ASSERT_TRUE(std::ranges::is_permutation(listed, near)) << "at " << seconds_text(time);
  }
}

TEST(Grid, VisitsEachPairOfNeighbouringCellsOnce) {
  for (const double width : {3.0, 40.0, 300.0}) {
    Random random(static_cast<RandomKey>(width));
    std::vector<Sighting> sightings(500);
    for (DeviceId id = 0; id < std::ssize(sightings); ++id) {
      sightings[id] = {
          .device = id,
          .middle = {width * (random.uniform() - 0.5), width * (random.uniform() - 0.5)}};
    }
    Grid grid;
    grid.fill(sightings, 2);
    std::map<Edge, int> visits;
    grid.for_each_close_pair([&](const Sighting& one, const Sighting& other) {
      ASSERT_EQ(++visits[std::minmax(one.device, other.device)], 1);
    });
    int close = 0;
    for (const Sighting& one : sightings) {
      for (const Sighting& other : std::span(sightings).first(one.device)) {
        if (std::hypot(one.middle.x - other.middle.x, one.middle.y - other.middle.y) > 2) continue;
        ++close;
        ASSERT_TRUE(visits.contains({other.device, one.device}));
      }
    }
    EXPECT_GT(close, 0);
  }
}

TEST(Mobility, FollowsTheSeedAndNotTheStoppingTime) {
  const std::string walk = "{kind: levy-walk, area: [100m, 100m], range: 10m}";
  const auto starts = [&](std::uint64_t seed, Time stop) {
    std::vector<Time> times;
    for (const Encounter& encounter : encounters(walk, {seed, 10, stop})) {
      if (encounter.start < 500 * kSecond) times.push_back(encounter.start);
    }
    return times;
  };
  EXPECT_EQ(starts(0, 500 * kSecond), starts(0, 900 * kSecond));
  EXPECT_NE(starts(0, 500 * kSecond), starts(1, 500 * kSecond));
  EXPECT_TRUE(refuses([&] { starts(0, kNever); }, {"stop.time"}));
}

TEST(Sequence, MeetsEachOtherDeviceInOrder) {
  EXPECT_EQ(encounters("{kind: sequence, learner: 1, duration: 2s, repeat: 2}", {.devices = 3}),
            (Encounters{meeting(1, 0, 0, 2), meeting(1, 2, 2, 4), meeting(1, 0, 4, 6),
                        meeting(1, 2, 6, 8)}));
}

}  // namespace
}  // namespace starling::mobility_test
