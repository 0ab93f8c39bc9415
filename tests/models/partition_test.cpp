#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling::partition_test {
namespace {

const std::string kConfig = R"(
data: {name: synthetic, features: 2, examples: 6000, test_examples: 10}
strategy: fedavg
devices: {count: 10}
stop: {rounds: 1}
)";

std::vector<ExampleIds> hands(const Assignments& assignments) {
  Experiment experiment(kConfig);
  const Plan plan = experiment.plan(assignments);
  std::vector<ExampleIds> all(plan.world.devices->count());
  for (DeviceId id = 0; id < plan.world.devices->count(); ++id)
    all[id] = plan.world.devices->examples(id);
  return all;
}

std::set<int> labels_in(const ExampleIds& hand) {
  std::set<int> labels;
  for (const ExampleId example : hand) labels.insert(example % 10);
  return labels;
}

TEST(Partitions, ThoseThatDealGiveEveryExampleOnce) {
  ExampleIds all(6000);
  std::iota(all.begin(), all.end(), 0);
  for (const char* partition :
       {"iid", "shards", "quantity", "dirichlet", "{kind: dirichlet, alpha: 1e-4}",
        "{kind: dirichlet, alpha: 1e4, balance: false}"}) {
    ExampleIds dealt;
    for (const ExampleIds& hand : hands({text("data.partition={}", partition)}))
      dealt.insert(dealt.end(), hand.begin(), hand.end());
    std::ranges::sort(dealt);
    EXPECT_EQ(dealt, all) << partition;
  }
}

TEST(Partitions, SkewFollowsTheParameters) {
  for (const ExampleIds& hand : hands({"data.partition={kind: dirichlet, alpha: 1e-4}"}))
    EXPECT_EQ(labels_in(hand).size(), 1);
  for (const ExampleIds& hand : hands({"data.partition={kind: dirichlet, alpha: 1e4}"}))
    EXPECT_NEAR(hand.size(), 600, 15);
  for (const ExampleIds& hand : hands({"data.partition=shards"}))
    EXPECT_LE(labels_in(hand).size(), 2);
  for (const ExampleIds& hand : hands({"data.partition={kind: quantity, min_examples: 50}"}))
    EXPECT_GE(hand.size(), 50);
  const std::vector<ExampleIds> homes =
      hands({"data.partition={kind: districts, labels: [[1], [2, 3]], examples: 8}"});
  EXPECT_EQ(labels_in(homes[4]), std::set{1});
  EXPECT_EQ(labels_in(homes[5]), (std::set{2, 3}));
  const auto noisy = hands({"devices.count=1000",
                            "data.partition={kind: phases, phases: [{peers: 7, labels: [4]}], "
                            "examples: 4, noise: 0.3}"});
  EXPECT_NEAR(std::ranges::count_if(
                  noisy, [](const ExampleIds& hand) { return labels_in(hand).size() == 2; }),
              300, 50);
}

TEST(Partitions, GammaDrawsHaveTheirMeanAndVariance) {
  Random random(1);
  for (const double shape : {0.3, 5.0}) {
    double sum = 0;
    double squares = 0;
    for (int i = 0; i < 40'000; ++i) {
      const double gap = std::exp(random.log_gamma(shape)) - shape;
      sum += gap;
      squares += gap * gap;
    }
    EXPECT_NEAR(sum / 40'000, 0, 0.03 * shape);
    EXPECT_NEAR(squares / 40'000, shape, 0.08 * shape);
  }
}

TEST(Partitions, ImpossibleOnesAreRefused) {
  EXPECT_TRUE(refuses([] { hands({"data.partition={kind: dirichlet, alpha: 0}"}); }, {"alpha"}));
  EXPECT_TRUE(refuses(
      [] {
        hands({"data.examples=60000", "devices.count=1000",
               "data.partition={kind: dirichlet, alpha: 0.1, min_examples: 40}"});
      },
      {"min_examples", "not reached"}));
  EXPECT_TRUE(refuses([] { hands({"data.partition=natural"}); }, {"no users"}));
}

TEST(Partitions, AnExportedOneReadsBackAndValidationIsNeverDealt) {
  const Experiment experiment(kConfig);
  const Assignments skewed{"data.partition=dirichlet", "data.validation=0.1",
                           "output.partition=true"};
  const std::string file =
      experiment.folder.write("partition.csv", experiment.dry_run(skewed).file("partition.csv"));
  EXPECT_EQ(hands({text("data.partition={{kind: file, path: {}}}", file)}), hands(skewed));
  const Plan plan = Experiment(kConfig).plan(skewed);
  std::set<ExampleId> all;
  for (const auto& part : {hands(skewed), plan.problem.data->validation}) {
    for (const ExampleIds& hand : part) all.insert(hand.begin(), hand.end());
  }
  EXPECT_EQ(all.size(), 6000);
  EXPECT_EQ(Table(contents(file)).size(), 5400);
}

}  // namespace
}  // namespace starling::partition_test
