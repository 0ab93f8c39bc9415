#include <gtest/gtest.h>

#include <set>

#include "sim/io/strings.h"
#include "tests/support/worlds/world_checks.h"

namespace starling::random_worlds_test {
namespace {

constexpr int kParts = 4;

int worlds() { return 4 * strategies_drawn(); }

using DryWorlds = testing::TestWithParam<int>;

TEST_P(DryWorlds, EndWithEveryByteAccountedFor) {
  for (const int seed : world_seeds(worlds(), GetParam(), kParts)) {
    const RandomWorld world = random_world(seed, /*for_dry_run=*/true);
    Experiment experiment(world.yaml());
    if (reads_values(experiment.plan())) continue;
    check_world(world, [&] {
      const Results results = experiment.dry_run();
      ASSERT_EQ(results.table("summary").cell("error"), "");
      expect_every_byte_accounted_for(results);
      expect_two_sides_of_each_contact(experiment.plan(), results);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Random, DryWorlds, testing::Range(0, kParts));

TEST(RandomWorlds, LeaveOutNothingThatIsRegistered) {
  std::string all;
  for (int seed = 0; seed < worlds(); ++seed)
    all += random_world(seed, /*for_dry_run=*/true).yaml();
  // It needs files of its own kind, as do modules, and the tests in tests/python cover those.
  const std::set<std::string> elsewhere{"natural"};
  for (const char* setting : {"task: regression",
                              "task: multi-label",
                              "freeze: ",
                              "augment: ",
                              "local_test: ",
                              "level: client",
                              "level: example",
                              "epsilon: ",
                              "secure_aggregation: ",
                              "backhaul: ",
                              "of: changes",
                              "label_smoothing: ",
                              "class_weights: ",
                              "drop_last: ",
                              "keep_optimizer: ",
                              "lr: {",
                              "validation: ",
                              "200ms, model: ",
                              "duration_known: false",
                              "duration_known: {error"})
    EXPECT_NE(all.find(setting), std::string::npos) << setting;
  const Catalog catalog = extended_catalog();
  for (const auto& [kind, names] : catalog.kinds()) {
    for (const Description& entry : names->descriptions()) {
      if (kind == "datasets" || elsewhere.contains(entry.name)) continue;
      EXPECT_NE(all.find(text("{}: \"{}\"", names->name_key(), entry.name)), std::string::npos)
          << entry.name;
    }
  }
}

}  // namespace
}  // namespace starling::random_worlds_test
