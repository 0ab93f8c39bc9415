#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "sim/contacts/mobility/walkers.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"
#include "tests/support/files/contact_lists.h"
#include "tests/support/worlds/catalog_draws.h"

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

/// One drawn config of each kind of timed contacts, and of each format of movement.
std::vector<std::string> all_timed_contacts(const Scratch& folder) {
  const ContactRegistry registry = builtin_contacts();
  std::vector<std::string> all;
  for (const Description& kind : registry.descriptions()) {
    CatalogDraws::Keys keys = CatalogDraws(1).keys(registry, kind);
    std::erase_if(keys, [&](const auto& key) {
      const auto parameter = std::ranges::find(kind.parameters, key.first, &Parameter::name);
      return key.first != "kind" && key.first != "every" &&
             (parameter == kind.parameters.end() || parameter->fallback != kRequired);
    });
    const std::string yaml = CatalogDraws::as_map(keys);
    if (contact_plan(yaml)->open({.devices = 6, .stop = kSecond}).next) all.push_back(yaml);
  }
  // One device drives past another from 10 s to 30 s, and comes back to stay at 50 s.
  const std::vector<std::pair<int, int>> drive{{0, -100}, {40, 100}, {60, 0}, {70, 0}};
  std::string waypoints = "0 0 0\n";
  std::string positions = "device,time,x,y\n";
  std::string sumo = "<fcd-export>";
  for (const auto& [second, x] : drive) {
    waypoints += text("{} {} 0 ", second, x);
    positions += text("0,{0},0,0\n1,{0},{1},0\n", second, x);
    sumo += text(R"(<timestep time="{}"><vehicle id="0" x="0" y="0"/>)"
                 R"(<vehicle id="1" x="{}" y="0"/></timestep>)",
                 second, x);
  }
  const std::string ns2 =
      "$node_(0) set X_ 0\n$node_(0) set Y_ 0\n$node_(1) set X_ -100\n$node_(1) set Y_ 0\n"
      "$ns_ at 0 \"$node_(1) setdest 100 0 5\"\n$ns_ at 40 \"$node_(1) setdest 0 0 5\"\n";
  for (const auto& [format, content] :
       std::map<std::string, std::string>{{"bonnmotion", waypoints},
                                          {"ns2", ns2},
                                          {"positions, coordinates: metres", positions},
                                          {"sumo, coordinates: metres", sumo + "</fcd-export>"}}) {
    for (const char* more : {"", ", min_duration: 45s", ", repeat: 2"}) {
      all.push_back(text("{{kind: trace, path: {}, format: {}{}}}",
                         folder.write(slug(format), content), format, more));
    }
  }
  return all;
}

TEST(AllContacts, AreTheSameWhateverTheStop) {
  const Scratch folder;
  for (const std::string& yaml : all_timed_contacts(folder)) {
    const auto until = [&](Time time, Time stop) {
      Encounters all = encounters(yaml, {.devices = 6, .stop = stop});
      std::erase_if(all, [time](const Encounter& one) { return one.start > time; });
      return all;
    };
    EXPECT_FALSE(until(60 * kSecond, 3600 * kSecond).empty()) << yaml;
    for (const Time stop : {15 * kSecond, 22 * kSecond, 55 * kSecond, 100 * kSecond})
      EXPECT_EQ(until(stop, stop), until(stop, 3600 * kSecond)) << yaml;
  }
}

TEST(AllContacts, GiveARunTheSameHistoryWhateverItsStop) {
  const Experiment experiment(R"(
data: {name: synthetic, examples: 60, test_examples: 10}
model: logistic
strategy: gossip
devices: {count: 6, step_time: 2s}
network: {bandwidth: 2kbps}
evaluate: {every: 15s}
)");
  for (const std::string& yaml : all_timed_contacts(experiment.folder)) {
    const auto at_15_seconds = [&](const std::string& stop) {
      const Results results = experiment.dry_run({"contacts=" + yaml, "stop.time=" + stop});
      return std::pair(results.table("communication").where("time_s", "15").cell("bytes_delivered"),
                       results.table("accuracy").where("time_s", "15").cell("steps"));
    };
    EXPECT_EQ(at_15_seconds("15s"), at_15_seconds("100s")) << yaml;
  }
}

TEST(Mobility, AContactThatNeverEndsIsNotFollowedForEver) {
  for (const char* range : {"15m", "14.1m"}) {
    const Encounters all =
        encounters(text("{{kind: random-waypoint, area: [10m, 10m], range: {}}}", range),
                   {.devices = 2, .stop = 60 * kSecond});
    EXPECT_EQ(all, (Encounters{{0, 1, 0, kLongestTime}}));
  }
}

TEST(AllContacts, SayWhenEachDeviceFirstAppears) {
  const Scratch folder;
  const auto appearances = [&](const std::string& keys, const std::string& content) {
    const auto plan = contact_plan(text("{{{}, path: {}}}", keys, folder.write("file", content)));
    const ContactSchedule schedule = plan->open({.devices = 4, .stop = kSecond});
    std::vector<Time> times;
    for (DeviceId id = 0; id < 4; ++id) times.push_back(schedule.first_appearance(id));
    return times;
  };
  const std::vector<Time> wanted{0, 0, kNever, 20 * kSecond};
  EXPECT_EQ(appearances("kind: trace", "a,b,start,end\n3,0,40,50\n0,1,10,12\n1,3,30,31\n"), wanted);
  EXPECT_EQ(appearances("kind: trace, format: positions, coordinates: metres",
                        "device,time,x,y\n0,10,0,0\n0,50,0,0\n1,10,9,9\n1,20,9,9\n"
                        "3,30,900,0\n3,40,900,0\n"),
            wanted);
  EXPECT_EQ(appearances("kind: edge-list", "0 1\n1 3\n"), (std::vector<Time>{0, 0, kNever, 0}));
}

TEST(AllContacts, AKeyThatCannotActIsRefused) {
  const Scratch folder;
  const std::string walk = "kind: levy-walk, area: [90m, 90m], range: 9m, duration: 1min";
  const std::string dates = folder.write("dates", "a,b,start,end\n0,1,2012-04-11,2012-04-12\n");
  const std::string moves = folder.write("moves", "0 0 0\n0 0 0 9 9 9\n");
  for (const auto& [key, others] : std::map<std::string, std::string>{
           {"return_home: 0.5", walk},
           {"flight_exponent: 2", walk + ", max_flight: 10m"},
           {"pause_exponent: 2", walk + ", max_pause: 0"},
           {"min_pause: 1s", walk + ", max_pause: 0"},
           {"fresh: true", "kind: small-world, rewire: 0"},
           {"time_unit: ms", "kind: trace, path: " + dates},
           {"merge: false", "kind: trace, format: bonnmotion, path: " + moves}}) {
    EXPECT_NO_THROW(contact_plan(text("{{{}}}", others))->open({.devices = 6})) << key;
    EXPECT_TRUE(
        refuses([&] { contact_plan(text("{{{}, {}}}", others, key))->open({.devices = 6}); },
                {split(key, ':').front(), "no effect"}));
  }
}

TEST(Sequence, MeetsEachOtherDeviceInOrder) {
  EXPECT_EQ(encounters("{kind: sequence, learner: 1, duration: 2s, repeat: 2}", {.devices = 3}),
            (Encounters{meeting(1, 0, 0, 2), meeting(1, 2, 2, 4), meeting(1, 0, 4, 6),
                        meeting(1, 2, 6, 8)}));
}

}  // namespace
}  // namespace starling::mobility_test
