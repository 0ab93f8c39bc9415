#include <set>

#include <algorithm>
#include <cmath>
#include "models/scoring/scores.h"
#include "models/spec/sub_model.h"
#include "models/training/batches.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling::shapes_test {
namespace {

Architecture on_images(const std::string& model, Shape shape = {1, 28, 28}) {
  const ModelRegistry models = builtin_models();
  const auto chosen = models.choose(Node::string(model), "model");
  return (*chosen.maker)(chosen.settings, shape, 10);
}

TEST(Models, HaveThePublishedParameterCounts) {
  EXPECT_EQ(on_images("logistic").at(1).count, 7850);
  EXPECT_EQ(on_images("2nn").at(10).count, 199'210);
  for (std::int64_t s = 1; s <= 10; ++s) {
    EXPECT_EQ(on_images("2nn").at(static_cast<int>(s)).count, (400 * s * s) + (15'920 * s) + 10);
  }
}

TEST(Models, InitialWeightsFillTheirRanges) {
  const Layout layout = on_images("2nn").at(10);
  const auto largest = [&](Init init, int block) {
    const std::vector<double> weights = initial_weights(layout, init, 0);
    return std::ranges::max(
        std::span(weights).subspan(layout.blocks[block].offset, layout.blocks[block].count()));
  };
  EXPECT_NEAR(largest(Init::kTorch, 0), 1.0 / 28, 1e-5);
  EXPECT_NEAR(largest(Init::kTorch, 1), 1.0 / 28, 2e-3);
  EXPECT_NEAR(largest(Init::kGlorot, 0), std::sqrt(6.0 / 984), 1e-5);
  EXPECT_EQ(largest(Init::kGlorot, 1), 0);
}

TEST(SubModels, KeepAUniformOrderedDrawOfUnits) {
  const Architecture architecture = on_images("2nn");
  std::vector<int> times_kept(200);
  for (RandomKey key = 0; key < 2000; ++key) {
    const auto units = kept_units(architecture, {10, 3, key});
    ASSERT_EQ(units[1].size(), 60);
    ASSERT_NE(units[0], units[1]);
    ASSERT_EQ(std::ranges::adjacent_find(units[1], std::greater_equal()), units[1].end());
    for (const int unit : units[1]) ++times_kept[unit];
  }
  for (const int times : times_kept) EXPECT_NEAR(times, 600, 90);
}

TEST(Batches, EachEpochIsAFreshShuffleWithAShortLastBatch) {
  const ExampleIds examples{10, 11, 12, 13, 14, 15, 16};
  const Batches batches{.key = 1, .size = 3, .count = 6};
  BatchReader reader(examples, batches);
  std::vector<ExampleIds> epochs(2);
  for (int step = 0; step < 6; ++step) {
    EXPECT_EQ(reader.at(step).size(), step % 3 == 2 ? 1 : 3);
    std::ranges::copy(reader.at(step), std::back_inserter(epochs[step / 3]));
  }
  EXPECT_TRUE(std::ranges::is_permutation(epochs[0], examples));
  EXPECT_TRUE(std::ranges::is_permutation(epochs[1], examples));
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_EQ(batches.examples_seen(7), 14);
}

TEST(Scores, CoverOnlyTheGoalAndWeighF1ByLabel) {
  const Labels truth{0, 0, 0, 1, 2};
  const Scores scores = score(truth, {{0, 0, 1, 1, 0}, {1, 2, 3, 4, 100}}, {0, 1}, 3);
  EXPECT_EQ(scores.accuracy, 0.75);
  EXPECT_EQ(scores.loss, 2.5);
  EXPECT_DOUBLE_EQ(scores.f1, (0.75 * 4 / 5) + (0.25 * 2 / 3));
}

TEST(Partitions, LabelsSplitEvenlyOverEachDevicesOwnDraw) {
  Experiment experiment(R"(
data: {name: synthetic, examples: 200, partition: {kind: labels, labels: 3, examples: 20}}
strategy: local
devices: {count: 10, goal: own}
contacts: sequence
)");
  const Plan plan = experiment.plan();
  std::set<Labels> goals;
  for (DeviceId id = 0; id < 10; ++id) {
    DeviceSetup setup = plan.world.devices->setup(id);
    std::erase(setup.profile.label_counts, 0);
    EXPECT_TRUE(std::ranges::is_permutation(setup.profile.label_counts, std::vector{7, 7, 6}));
    const ExampleIds examples = plan.world.devices->examples(id);
    EXPECT_EQ(std::set(examples.begin(), examples.end()).size(), 20);
    goals.insert(setup.goal);
  }
  EXPECT_GT(goals.size(), 5);
  EXPECT_TRUE(refuses([&] { experiment.plan({"data.partition.examples=100"}); }, {"has only 20"}));
}

}  // namespace
}  // namespace starling::shapes_test
