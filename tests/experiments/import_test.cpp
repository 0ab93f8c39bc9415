#include "experiments/config/yaml_reader.h"
#include "experiments/import/swarm_config.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling::import_test {
namespace {

Imported imported(const std::string& strategy, const std::string& variant,
                  const std::string& hyperparams = "", const std::string& data = "mnist") {
  const std::string json = text(
      R"({{"dataset": "{3}", "intervals": [4], "local-set": [0, 1], "goal-set": [0, 1, 2],
           "label-sets": [[1, 2]], "number-of-data-points": 4, "strategies": {{"{0}": true}},
           "strategy-variants": {{"{0}": [{{{1}}}]}},
           "hyperparams": {{{2} "orig-lr": 0.001, "batch-size": 2}}}})",
      strategy, variant, hyperparams, data);
  return import_swarm_config(parse_yaml(json, {"old.json", 1}), Catalog());
}

/// The first run of an imported config, on data that needs no file.
class ImportedRun : public Experiment {
 public:
  explicit ImportedRun(const Imported& from) : Experiment(to_yaml(from.config)) {}
  Plan first() { return plan({"data={name: synthetic, examples: 200, test_examples: 50}"}); }
};

TEST(Import, ZeroTestExamplesALabelMeansAll) {
  const auto per_label = [](int count) {
    return ImportedRun(imported("local", "", text(R"("test-data-per-label": {},)", count)))
        .first()
        .problem.test_examples_per_label;
  };
  EXPECT_EQ(per_label(0), std::nullopt);
  EXPECT_EQ(per_label(100'000), 100'000);
}

TEST(Import, MoreThan64BitsIsFullPrecision) {
  ImportedRun fixed(imported("Q. grad", R"("bits": 8)"));
  EXPECT_EQ(fixed.first().world.devices->strategy(0).settings.count("bits"), 64);
  ImportedRun budget(imported("c_only quant", R"("bits": 8)",
                              R"("duration-distribution": "uniform", "duration-lower-bound": 7,
                                 "duration-upper-bound": 8,)"));
  const Plan plan = budget.first();
  EXPECT_EQ(plan.world.devices->strategy(0).settings.count("min_bits"), 64);
  EXPECT_EQ(plan.world.devices->setup(1).profile.max_bits, 64);
}

TEST(Import, Size20IsTwiceAsWideAsSize10) {
  ImportedRun run(imported("hetero", R"("model-size": 20)"));
  const Plan plan = run.first();
  EXPECT_EQ(plan.world.devices->size(0), 20);
  EXPECT_EQ(plan.problem.architecture.at(20).hidden_units, (std::vector{400, 400}));
  EXPECT_EQ(plan.problem.architecture.at(10).hidden_units, (std::vector{200, 200}));
}

TEST(Import, SizesAndPowersStayWithinTheModel) {
  const Imported cnn = imported("hetero", R"("model-size": 10)",
                                R"("hetero-distribution": "uniform", "hetero-lower-bound": 0,
                                   "hetero-upper-bound": 4,)",
                                "cifar");
  EXPECT_TRUE(says(to_flow_yaml(cnn.config), {"devices.0.size: 3", "choice: [0, 1, 2, 3, 3]"}));
  EXPECT_TRUE(says(joined(cnn.notes), {"above 3 became 3"}));
}

TEST(Import, ADataSetsNameMatchesInAnyLetterCase) {
  EXPECT_EQ(to_yaml(imported("local", "", "", "MNIST").config),
            to_yaml(imported("local", "").config));
}

TEST(Import, AFaultNamesItsStrategy) {
  EXPECT_TRUE(refuses([] { imported("Q. grad", R"("bits": "many")"); },
                      {"old.json:3", "bits", "strategy 'Q. grad'"}));
  EXPECT_TRUE(says(joined(imported("hetero", R"("optimizer": "lion")").notes),
                   {"strategy 'hetero'", "lion", "cannot run"}));
}

}  // namespace
}  // namespace starling::import_test
