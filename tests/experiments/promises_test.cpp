#include <gtest/gtest.h>

#include "devices/api/device.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/script.h"

// The five promises of docs/architecture.md.
namespace starling::promises_test {
namespace {

const std::string kWalkers = std::string(kTinyWorld) + R"(
strategy: DROppCL
devices: {count: 6, size: 2, power: {uniform: [1, 2]}, max_bits: {choice: [16, 64]}, step_time: 1s}
contacts: {kind: levy-walk, area: [50m, 50m], range: 15m, when_busy: parallel}
stop: {time: 5min}
output: {transfers: true, models: true}
)";

TEST(Promises, AnotherSeedGivesOtherNumbers) {
  Experiment experiment(kWalkers);
  EXPECT_NE(experiment.trained("0"), experiment.trained("0", {"seed=1"}));
}

TEST(Promises, StrategiesMeetTheSameWorld) {
  const Experiment experiment(kWalkers);
  const auto world = [&](const std::string& strategy) {
    const Results results = experiment.run({"strategy=" + strategy});
    const Table greetings = results.table("transfers").where("kind", "greeting");
    return std::vector{greetings.cells("start_s"), greetings.cells("from"), greetings.cells("to"),
                       results.table("devices").where("time_s", "0").cells("loss")};
  };
  const auto first = world("local");
  ASSERT_GT(first[0].size(), 20);
  for (const char* strategy : {"gossip", "DROppCL"}) EXPECT_EQ(world(strategy), first) << strategy;

  Experiment planned(kWalkers);
  EXPECT_EQ(planned.plan({"strategy=local"}).world.devices->examples(3),
            planned.plan({"strategy=fedavg", "contacts=star"}).world.devices->examples(3));
}

TEST(Promises, EvaluatingMoreOftenLeavesTrainingAsItWas) {
  Experiment experiment(kWalkers);
  const Assignments often{"evaluate={every: 7s, per_label: 3}"};
  EXPECT_EQ(experiment.trained("2", often), experiment.trained("2"));
  EXPECT_EQ(experiment.run(often).table("transfers").cells("end_s"),
            experiment.run().table("transfers").cells("end_s"));
}

const std::string kPair = std::string(kTinyWorld) + R"(
strategy: baseline
devices:
  - {count: 1, size: 1, step_time: 1s}
  - {count: 1, size: 1, step_time: 5s, strategy: passive}
contacts: sequence
)";

TEST(Promises, APeersDataMattersOnlyOnceItsReplyHasArrived) {
  Experiment experiment(kPair);
  const auto depends_on_peer = [&](const std::string& setting) {
    return experiment.trained("0", {setting}) !=
           experiment.trained("0", {setting, "devices.1.partition={kind: labels, examples: 9}"});
  };
  EXPECT_TRUE(depends_on_peer("stop.time=5s"));
  EXPECT_FALSE(depends_on_peer("stop.time=4.999s"));
  EXPECT_FALSE(depends_on_peer("network.loss=1"));
}

/// Lends its model to the peer, trains while the copy travels, and returns what it was lent.
class Lender final : public Device {
 public:
  using Device::Device;

  Task<> on_contact(Contact contact) override {
    if (id() == 1) co_await own_step();
    if (id() == 1) co_return;
    const Message request{.kind = kind_named("global_model")};
    const std::optional<Message> reply = co_await contact.ask(request);
    if (reply) model_ = reply->part();
  }

  Task<std::optional<Message>> serve(Contact /*contact*/, Message /*request*/) override {
    const Message mine{.kind = kind_named("update"), .parts = {packed(model_)}};
    co_return mine;
  }
};

TEST(Promises, AModelArrivesAsItWasWhenSent) {
  Experiment experiment(kPair);
  experiment.catalog.strategies.add({.name = "lender"}, {.make_device = make<Lender>()});
  // The reply leaves before 1 s and takes over 37 s; the sender's step ends at about 5.6 s.
  const Assignments slow{"strategy=lender", "devices.1.strategy=lender", "network.bandwidth=1kbps"};
  const Plan plan = experiment.plan(slow);
  EXPECT_EQ(experiment.run(slow).total("payload_bytes"), 584 * 8);
  EXPECT_EQ(experiment.trained("0", slow), Script(plan).weights);
  EXPECT_NE(experiment.trained("1", slow), Script(plan).weights);
}

/// A whole strategy: it keeps three quarters of its own model at each swap.
class Stubborn final : public Device {
 public:
  using Device::Device;

  Task<> on_contact(Contact contact) override {
    co_await own_step();
    const Message offer{.parts = {packed(model_, 8)}};
    const std::optional<Message> theirs = co_await contact.swap(offer);
    if (theirs) model_ = combine({{0.75, model_}, {0.25, theirs->part()}});
  }
};

TEST(Promises, ANewStrategyGetsThreadsDryRunsAndTablesForFree) {
  Experiment experiment(kWalkers);
  experiment.catalog.strategies.add({.name = "Stubborn one"}, {.make_device = make<Stubborn>()});
  const Assignments chosen{"strategy=stubborn-one"};
  const Results serial = experiment.run(chosen, 1);
  EXPECT_EQ(serial.table("summary").cell("strategy"), "Stubborn one");
  EXPECT_GT(serial.total("accuracy"), serial.table("accuracy").numbers("accuracy").front());
  EXPECT_TRUE(experiment.run(chosen, 3).numbers() == serial.numbers());
  EXPECT_EQ(experiment.dry_run(chosen).files.at("transfers.csv"), serial.files.at("transfers.csv"));
}

class Broken final : public Device {
 public:
  using Device::Device;

  Task<> on_contact(Contact /*contact*/) override {
    co_await own_step();
    throw std::runtime_error("no luck");
  }
};

TEST(Failures, AStrategysExceptionIsReportedWithDeviceAndTime) {
  Experiment experiment(kPair);
  experiment.catalog.strategies.add({.name = "broken"}, {.make_device = make<Broken>()});
  const Table summary = experiment.run({"sweep.strategy=[broken, local]"}).table("summary");
  EXPECT_EQ(summary.cells("status"), (std::vector<std::string>{"failed", "ok"}));
  EXPECT_EQ(summary.cells("error")[0], "device 0 at 1 s: no luck");
}

TEST(Failures, DivergenceKeepsEarlierRowsAndTheSweepGoesOn) {
  const Experiment experiment(kWalkers);
  const Assignments sweep{"train.optimizer=sgd", "evaluate.every=1s",
                          "sweep.train.lr=[1e100, 0.01]"};
  const Results results = experiment.run(sweep, 1);
  const Table summary = results.table("summary");
  EXPECT_EQ(summary.cells("status"), (std::vector<std::string>{"diverged", "ok"}));
  EXPECT_TRUE(says(summary.cells("error")[0], {"device ", " at ", " s: its"}));
  EXPECT_EQ(summary.cells("accuracy")[0], "");
  EXPECT_GT(results.table("accuracy").where("run", summary.cells("run")[0]).size(), 0);
  EXPECT_TRUE(experiment.run(sweep, 7).numbers() == results.numbers());
}

TEST(Stopping, AtAnAccuracyIsTheFirstEvaluationThatReachesIt) {
  const Experiment experiment(kWalkers);
  const auto whole = experiment.run({"evaluate.every=10s"}).table("accuracy").numbers("accuracy");
  const double target = whole.at(whole.size() / 2);
  const auto reached = std::ranges::find_if(whole, [&](double seen) { return seen >= target; });
  const Results stopped =
      experiment.run({"evaluate.every=10s", text("stop.accuracy={}", target)}, 2);
  EXPECT_EQ(stopped.table("accuracy").numbers("accuracy"), std::vector(whole.begin(), reached + 1));
}

}  // namespace
}  // namespace starling::promises_test
