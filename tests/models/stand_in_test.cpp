#include <gtest/gtest.h>

#include <set>
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/agreement.h"

namespace starling::stand_in_test {
namespace {

TEST(StandIn, RefusesMixedDevices) { EXPECT_TRUE(StandIn::refuses_mixing()); }

TEST(StandIn, RunsEveryStrategyAsTheCpuDoes) {
  const Catalog catalog;
  for (const Description& strategy : catalog.strategies.descriptions())
    expect_agreement(settings_for(strategy.name));
}

TEST(StandIn, RunsEveryOptimizerCodecAndAggregator) {
  const Catalog catalog;
  for (const Description& optimizer : catalog.optimizers.descriptions()) {
    // Products in float16 round differently when they are batched.
    expect_agreement({"train.optimizer=" + optimizer.name, "train.clip_norm=0.5"},
                     optimizer.name.starts_with("amp") ? 1e-3 : 1e-9);
  }
  for (const Description& codec : catalog.codecs.descriptions())
    expect_agreement({text("strategy.uplink={{name: {}, error_feedback: true}}", codec.name)});
  for (const Description& rule : catalog.aggregators.descriptions())
    expect_agreement({"strategy.aggregator=" + rule.name, "faults={share: 0.25, kind: noise}"});
}

using StandInModel = testing::TestWithParam<const char*>;

TEST_P(StandInModel, RunsAsOnTheCpu) {
  const bool is_large = std::string_view(GetParam()).starts_with("{name: resnet") ||
                        std::string_view(GetParam()) == "deepconvlstm";
  expect_agreement({text("model={}", GetParam()),
                    is_large ? "data.features=[1, 18, 2]" : "data.features=[2, 16, 16]",
                    "data.augment=true", "data.normalize=true", "data.validation=0.01",
                    "devices={count: 2}", "stop.rounds=1", "train.lr=0.001"});
}

INSTANTIATE_TEST_SUITE_P(, StandInModel,
                         testing::Values("logistic", "2nn", "cnn", "lenet", "mcmahan-cnn",
                                         "deepconvlstm",
                                         "{name: layers, layers: [{conv: 3, stride: 2}, "
                                         "batch_norm, tanh, dropout, {dense: 4}, batch_norm]}"));
INSTANTIATE_TEST_SUITE_P(Long, StandInModel,
                         testing::Values("{name: resnet18}",
                                         "{name: resnet18, norm: group, stem: imagenet}"));

TEST(StandIn, AHundredClientsCostAtMostTwiceTheLaunchesOfOne) {
  const auto round_of = [](int clients, int epochs) {
    const Assignments round{"model=2nn", text("devices={{count: {}}}", clients),
                            text("train.epochs={}", epochs)};
    Assignments shorter = round;
    shorter.emplace_back("stop.rounds=1");
    const StandIn one = cost_of(shorter);
    const StandIn two = cost_of(round);
    return StandIn{two.launches - one.launches, two.copies - one.copies};
  };
  EXPECT_GT(round_of(1, 1).launches, 20);
  EXPECT_LE(round_of(100, 1).launches, 2 * round_of(1, 1).launches);
  EXPECT_LE(round_of(100, 1).copies, 2 * round_of(1, 1).copies);
}

/// Three times the rounds give more steps and messages, and must give no more waits.
void expect_no_wait_for_a_step_or_message(Assignments settings) {
  SCOPED_TRACE(joined(settings));
  // Only the first and the last evaluation remain.
  settings.insert(settings.end(), {"evaluate={every_rounds: 100}", "output.models=false"});
  Results shorter;
  Results longer;
  const StandIn few = cost_of(settings, StandIn().capacity, &shorter);
  settings.emplace_back("stop.rounds=6");
  const StandIn many = cost_of(settings, StandIn().capacity, &longer);
  EXPECT_GT(longer.total("steps") + longer.total("messages"),
            shorter.total("steps") + shorter.total("messages"));
  EXPECT_EQ(longer.table("summary").cell("error"), "");
  EXPECT_EQ(many.synchronisations, few.synchronisations);
}

TEST(StandIn, NoStrategyWaitsForAStepOrAMessage) {
  const Catalog catalog;
  // The first two never train or send. The others decide by their losses, and so must wait.
  const std::set<std::string> others{"passive", "DROppCL test", "dyn mixed dropout", "ifca"};
  for (const Description& strategy : catalog.strategies.descriptions()) {
    if (!others.contains(strategy.name))
      expect_no_wait_for_a_step_or_message(settings_for(strategy.name));
  }
}

TEST(StandIn, NoCodecOptimizerOrAggregatorWaitsForAStepOrAMessage) {
  const Catalog catalog;
  for (const char* batch : {"runtime.batch=true", "runtime.batch=false"}) {
    for (const Description& codec : catalog.codecs.descriptions()) {
      for (const char* strategy : {"strategy=fedavg", "strategy=choco-sgd"}) {
        const bool feeds_back = std::string_view(strategy).ends_with("fedavg");
        expect_no_wait_for_a_step_or_message(
            {batch, strategy,
             text("strategy.uplink={{name: {}, error_feedback: {}}}", codec.name, feeds_back)});
      }
    }
    for (const Description& optimizer : catalog.optimizers.descriptions())
      expect_no_wait_for_a_step_or_message({batch, "train.optimizer=" + optimizer.name});
    for (const Description& rule : catalog.aggregators.descriptions()) {
      expect_no_wait_for_a_step_or_message(
          {batch, "strategy.aggregator=" + rule.name, "faults={share: 0.25, kind: noise}"});
    }
  }
}

TEST(StandIn, DevicesThatReactToWhatTheyLearnShareTheirWaits) {
  for (const char* strategy :
       {"strategy=dyn mixed dropout", "strategy={name: gradient replay, kappa: 7, threshold: 1}"}) {
    const auto waits = [&](int devices) {
      return cost_of({strategy, text("devices={{count: {}, power: 2}}", devices),
                      "contacts={kind: random-pairs, every: 10s}", "stop={time: 5min}",
                      "output.models=false"})
          .synchronisations;
    };
    EXPECT_GT(waits(4), 20) << strategy;
    EXPECT_LE(waits(40), waits(4)) << strategy;
  }
}

TEST(StandIn, NoModelCrossesToOrFromTheHostForAMessage) {
  constexpr std::int64_t kParameters = 42'003;  // Of 2nn on 5 features and 3 classes.
  for (const Assignments& settings :
       {Assignments{"strategy.uplink=qsgd"}, Assignments{"strategy.uplink=top-k"},
        Assignments{"strategy.uplink=random-k"}, Assignments{"strategy.uplink=sign"},
        Assignments{"strategy=federated-dropout", "devices.size=9"}}) {
    const auto moved = [&](int rounds) {
      Assignments all{"model=2nn", "output.models=false", text("stop.rounds={}", rounds)};
      all.insert(all.end(), settings.begin(), settings.end());
      const StandIn cost = cost_of(all);
      return cost.bytes_from_host + cost.bytes_to_host;
    };
    // A round has four clients, so this is a byte a parameter for each.
    EXPECT_LT(moved(3) - moved(2), 4 * kParameters) << joined(settings);
  }
}

TEST(StandIn, DivergenceIsFoundWithoutAWaitForEachStep) {
  const Assignments wild{"strategy=gossip", "train.lr=1e200", "devices.step_time=1s",
                         "stop.rounds=4"};
  const Table summary = Experiment(kFourDevices, Experiment::kSharedKeys)
                            .run_with(gpu_under_test(), wild)
                            .table("summary");
  EXPECT_EQ(summary.cell("status"), "diverged");
  EXPECT_EQ(
      summary.cell("error"),
      Experiment(kFourDevices, Experiment::kSharedKeys).run(wild).table("summary").cell("error"));
}

TEST(StandIn, NoCodecHidesAMessageThatIsNotFinite) {
  const Catalog catalog;
  for (const Description& codec : catalog.codecs.descriptions()) {
    if (codec.name == "float64") continue;  // It changes nothing, so it is no op.
    Results results;
    cost_of({"faults={share: 0.25, kind: noise, scale: 1e308}", "strategy.uplink=" + codec.name,
             "stop.rounds=1"},
            StandIn().capacity, &results);
    EXPECT_TRUE(says(results.table("summary").cell("error"), {"its message is not finite"}))
        << codec.name;
  }
}

TEST(StandIn, NarrowTypesRunAndTooNarrowOnesAreRefused) {
  for (const char* type : {"runtime.dtype=float16", "runtime.dtype=bfloat16"})
    expect_agreement({type, "runtime.int_type=int16", "train.momentum=0.5"}, 0.05);
  EXPECT_TRUE(refuses(
      [] { Experiment(kFourDevices, Experiment::kSharedKeys).plan({"runtime.int_type=int8"}); },
      {"1199", "int16"}));
}

}  // namespace
}  // namespace starling::stand_in_test
