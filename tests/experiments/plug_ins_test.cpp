#include "devices/api.h"
#include "experiments/memory/budget.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/bench.h"
#include "tests/support/saved_models.h"
#include "tests/support/worlds/agreement.h"

// It is in docs/example.
void add_lion(starling::Catalog& catalog);

namespace starling::plug_ins_test {
namespace {

constexpr const char* kConfig = R"(
data: {name: synthetic, features: 6, classes: 3, examples: 60, test_examples: 12, partition: iid}
model: {name: layers, layers: [{dense: 5}, relu]}
devices: {count: 4, step_time: 1s}
strategy: {name: fedavg}
train: {lr: 0.01, batch_size: 4}
network: {precision: float64}
runtime: {dtype: float64}
output: {models: true, transfers: true}
stop: {rounds: 4}
)";
constexpr int kWeights = (7 * 5) + (6 * 3);

TEST(PlugIns, ACodecAndAnOptimizerWorkOnEveryExecutor) {
  Experiment experiment(kConfig);
  add_lion(experiment.catalog);
  const auto with = [](Assignments more) {
    more.insert(more.begin(),
                {"train.optimizer=lion", "strategy.uplink={name: block-int8, block: 10}"});
    return more;
  };
  const Results serial = experiment.run(with({}));
  EXPECT_EQ(serial.table("transfers").where("kind", "update").numbers("bytes"),
            std::vector<double>(16, 12 + 16 + 20 + (4 * 6) + kWeights));
  EXPECT_LT(serial.total("loss"), serial.table("accuracy").numbers("loss").front());

  const double least = budget_memory(experiment.plan(with({})), 1, false).besides_models;
  const Assignments spilling{text("runtime.spill={}", experiment.folder.path("spill")),
                             text("runtime.memory_limit={:.0f}B", least + 1)};
  for (const Results& other :
       {experiment.run(with({}), 3), experiment.run_on_ranks(3, with({})),
        experiment.run(with(spilling)), experiment.run(with({"runtime.pack_messages=true"}))})
    EXPECT_TRUE(are_equal(other.numbers(), serial.numbers()));
  expect_near(experiment.run(with({"runtime.batch=true"})), serial,
              experiment.plan().problem.architecture);
}

TEST(PlugIns, AnOptimizerKeepsItsStateAndFollowsTheSchedule) {
  Catalog catalog;
  add_lion(catalog);
  const auto chosen = catalog.optimizers.choose(Node::string("lion"), "");
  UpdateRule rule = (*chosen.maker)(chosen.settings);
  rule.lr = 0.5;
  rule.schedule = {Schedule::Kind::kLinear, 2, 0};
  Bench bench(kConfig, {});
  const Weights start = bench.initial(1);
  Optimizer lion(rule);
  // The state is then 0.01 g. So 0.9 of it outweighs 0.1 of -0.05 g, and both steps go the same
  // way.
  const std::vector<double> moved =
      read_numbers(lion.apply(lion.apply(start, start), -0.05 * start) - start);
  std::vector<double> expected = read_numbers(start);
  for (double& number : expected) number = -std::copysign(0.5 + 0.25, number);
  EXPECT_LT(largest_difference(moved, expected), 1e-15);
}

TEST(PlugIns, ACodecThatMiscountsItsBytesFailsTheRun) {
  Experiment experiment(kConfig);
  add_codec(experiment.catalog.codecs, {"boastful"},
            {.payload_bytes = [](std::int64_t, const Encoding&) { return 1; },
             .encode = [](auto, const Encoding&, Random) { return std::string("two"); },
             .decode = [](auto, const Encoding&, auto) {}});
  EXPECT_NE(experiment.run({"strategy.uplink=boastful"})
                .table("summary")
                .cell("error")
                .find("boastful made 3 bytes of 53 numbers, but its payload_bytes says 1"),
            std::string::npos);
}

TEST(PlugIns, MomentumFillTakesTheMeanThatTheOptimizerDeclares) {
  Catalog catalog;
  add_lion(catalog);
  const auto chosen = catalog.optimizers.choose(Node::string("lion"), "");
  EXPECT_EQ((*chosen.maker)(chosen.settings).moment_scale(), 1);
}

TEST(PlugIns, ACodecsFaultsAreBlamedOnIt) {
  Experiment experiment(kConfig);
  const auto error_of = [&](const char* name, int length, void (*decode)(std::span<double>)) {
    add_codec(experiment.catalog.codecs, {name},
              {.payload_bytes = [length](std::int64_t, const Encoding&) { return length; },
               .encode = [](auto, const Encoding&, Random) { return std::string("x"); },
               .decode = [decode](auto, const Encoding&, auto numbers) { decode(numbers); }});
    return experiment.run({text("strategy.uplink={}", name)}).table("summary").cell("error");
  };
  EXPECT_TRUE(says(error_of("minus", -1, [](std::span<double>) {}), {"codec minus", "negative"}));
  EXPECT_TRUE(says(error_of("gaps", 1, [](std::span<double> numbers) { numbers[0] = NAN; }),
                   {"codec gaps", "NaN"}));
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass,hicpp-exception-baseclass)
  EXPECT_TRUE(says(error_of("rude", 1, [](std::span<double>) { throw 42; }), {"codec rude threw"}));
}

TEST(PackedMessages, BlameAnOverflowOnItsSenderToo) {
  const Experiment experiment(kConfig);
  const auto error_under = [&](const char* packing) {
    return experiment.run({"strategy.uplink=float16", "train={optimizer: sgd, lr: 1e7}", packing})
        .table("summary")
        .cell("error");
  };
  EXPECT_TRUE(says(error_under("runtime.pack_messages=false"), {"device ", "message"}));
  EXPECT_EQ(error_under("runtime.pack_messages=true"), error_under("runtime.pack_messages=false"));
}

/// The sender multiplies by `stretch`, and the receiver divides.
DeliveryStage stretching() {
  return {.place = DeliveryStage::Place::kNoise,
          .parameters = {{"stretch", Type::kNumber, "1", "A factor."}},
          .make = [](const Settings& settings) -> StageAction {
            return [factor = settings.number("stretch")](Departure& leaving) {
              leaving.part.numbers = scale_trained(factor, leaving.part.numbers);
            };
          },
          .make_receiver = [](const Settings& settings) -> Message::ArrivalAction {
            return [factor = settings.number("stretch")](Message::Part& part) {
              part.numbers = scale_trained(1 / factor, part.numbers);
            };
          }};
}

TEST(PlugIns, AStagesReceiverUndoesWhatItsSenderDid) {
  Experiment experiment(kConfig);
  experiment.catalog.add_stage(stretching());
  const char* sparse = "{name: top-k, share: 0.3}";
  for (Assignments world : std::vector<Assignments>{
           {"strategy.name=scaffold"},
           {text("strategy.uplink={}", sparse), text("strategy.downlink={}", sparse)},
           {"strategy.name=choco-sgd", "contacts=ring"}}) {
    const auto plain = models_of(experiment.run(world));
    world.emplace_back("strategy.stretch=4");
    EXPECT_TRUE(are_equal(models_of(experiment.run(world)), plain)) << world.front();
    world.emplace_back("runtime.pack_messages=true");
    EXPECT_TRUE(are_equal(models_of(experiment.run(world)), plain)) << world.front();
  }
  EXPECT_TRUE(
      throws([&] { experiment.plan({"strategy.secure_aggregation=true"}); }, {"receiver's half"}));
}

TEST(RunIds, DoNotMoveWithANewKeyAtItsDefault) {
  Experiment experiment(kConfig);
  const auto id = [&](const Assignments& given) {
    return experiment.plan(given).provenance.fingerprint;
  };
  const std::string before = id({});
  const std::string of_a_group = id({"devices.strategy=fedprox"});
  experiment.catalog.add_stage(stretching());
  EXPECT_EQ(id({}), before);
  EXPECT_EQ(id({"strategy.stretch=1"}), before);
  EXPECT_EQ(id({"devices.strategy=fedprox"}), of_a_group);
  EXPECT_NE(id({"strategy.stretch=2"}), before);
}

// If this fails after a key was added, and runs without that key are as they were, then give it
// Parameter::is_inert_by_default. If they are not, raise kResultsRevision and write the new id
// here.
TEST(RunIds, StayAsTheyAre) {
  EXPECT_EQ(Experiment(kConfig).plan().provenance.fingerprint.substr(0, 10), "bc031cc8b4");
}

TEST(Strategies, PartsThatNothingWouldReadAreRefused) {
  Experiment experiment(kConfig);
  experiment.catalog.strategies.add({"serverless"}, {.make_device = make<Device>(),
                                                     .make_selector = select_by<ClientSelector>()});
  EXPECT_TRUE(
      throws([&] { experiment.plan({"strategy=serverless"}); }, {"serverless", "no make_server"}));
}

}  // namespace
}  // namespace starling::plug_ins_test
