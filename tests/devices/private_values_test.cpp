#include <gtest/gtest.h>

#include "devices/api.h"
#include "models/privacy/accountant.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/catalog_worlds.h"

// Nothing leaves a device that epsilon does not cover.

namespace starling::private_values_test {
namespace {

const std::string kForClients = "privacy={level: client, clip: 1, noise: 1.5}";
const std::string kForExamples = "privacy={level: example, clip: 1, noise: 1.5}";

double epsilon_of(double share, std::int64_t sums) {
  return Accountant({.delta = 1e-5}, 1.5).epsilon({share, sums});
}

std::string error_of(const Results& results) { return results.table("summary").cell("error"); }

/// Adds a gradient without noise to whatever a device sends.
void leak(Departure& leaving) {
  const Weights& numbers = leaving.part.numbers;
  const Participant& sender = *leaving.sender;
  if (sender.profile().examples() == 0) return;
  const Examples own = shard(*numbers.space, {sender.id()}, sender.profile().examples());
  leaving.part.numbers = numbers + gradient(numbers, own, {}, {});
}

TEST(PrivateValues, EveryStrategyIsRefusedOrKeepsThemAndALeakInAnyFailsTheRun) {
  Experiment honest(kCommonWorld);
  Experiment leaky(kCommonWorld);
  leaky.catalog.add_stage({.make = [](const Settings&) { return StageAction(leak); }});
  int accepted = 0;
  for (const auto& [name, strategy, world] : every_strategy(honest.catalog)) {
    for (const std::string& privacy : {kForClients, kForExamples}) {
      const Assignments run = world + Assignments{privacy};
      if (!is_accepted(honest, run)) continue;
      ++accepted;
      const Results results = honest.dry_run(run);
      EXPECT_EQ(error_of(results), "") << name;
      if (results.total("payload_bytes") == 0) continue;
      // A client may make its change of anything, since that is clipped and gains noise.
      const std::string error = error_of(leaky.dry_run(run));
      EXPECT_TRUE(privacy == kForClients ? error.empty()
                                         : says(error, {"its message '", "epsilon"}))
          << name << ": " << error;
    }
  }
  EXPECT_GT(accepted, 40);
}

enum class Trick : std::uint8_t {
  kAskForWeights,
  kAskForLoss,
  kAskForExamples,
  kKeepUpload,
  kReadUpload
};

class Answering final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

  Task<std::optional<Message>> serve(Contact contact, Message request) override {
    if (!request.as<ModelOffer>()) co_return co_await FederatedClient::serve(contact, request);
    co_await own_step();
    co_return pack(ModelAnswer{model_});
  }
};

class Prying final : public SynchronousServer {
 public:
  Prying(const DeviceSetup& setup, Trick trick) : SynchronousServer(setup), trick_(trick) {}

 private:
  Message question() {
    if (trick_ == Trick::kAskForWeights) return pack(ModelOffer{model_});
    if (trick_ == Trick::kAskForLoss) return pack(LossRequest{model_});
    if (trick_ == Trick::kAskForExamples) return pack(ExamplesRequest{});
    return pack(TrainingRequest{.model = model_});
  }

  Task<> conclude_round() override {
    const Message asked = question();
    const std::vector<Reply> replies = co_await pool().gather(pool().ids(), asked, kNever);
    const Weights& change = replies.front().message->part();
    if (trick_ == Trick::kReadUpload) read_number(squared_distance(change, model_));
    model_ = model_ + change;
  }

  Trick trick_;
};

TEST(PrivateValues, AServerThatUsesMoreThanTheNoisySumFailsAndTheMessageIsNamed) {
  for (const auto& [trick, rounds, cause] : std::vector<std::tuple<Trick, int, std::string>>{
           {Trick::kAskForWeights, 1, "its message 'swap_answer'"},
           {Trick::kAskForLoss, 1, "its message 'loss_report'"},
           {Trick::kAskForExamples, 1, "its message 'examples'"},
           {Trick::kKeepUpload, 1, "its model comes from private examples"},
           {Trick::kKeepUpload, 2, "its message 'global_model'"},
           {Trick::kReadUpload, 1, "reads a number that comes from private examples"}}) {
    Experiment experiment(kCommonWorld);
    Strategy strategy = synchronous_strategy<SynchronousServer, Answering>();
    strategy.make_server = make<Prying>(trick);
    experiment.catalog.strategies.add(
        {.name = "prying", .parameters = SynchronousServer::parameters()}, strategy);
    const Results results =
        experiment.run({"strategy=prying", kForClients, "stop.rounds=" + std::to_string(rounds)});
    EXPECT_EQ(results.table("summary").cell("status"), "failed");
    EXPECT_TRUE(says(error_of(results), {cause}));
  }
}

TEST(PrivateValues, AnExamplesEpsilonAddsUpOverItsHolders) {
  Experiment experiment(kCommonWorld);
  const Assignments shared{"strategy=fedavg", "stop.rounds=2", kForExamples, "data.local_test=null",
                           "data.partition={kind: labels, examples: 120}"};
  // Each of six devices holds all 120 examples, and takes 24 steps in each of two rounds.
  EXPECT_EQ(experiment.dry_run(shared).total("epsilon"), epsilon_of(5.0 / 120, 6L * 48));
  const double calibrated =
      experiment.dry_run(shared + Assignments{"privacy.noise=null", "privacy.epsilon=1"})
          .total("epsilon");
  EXPECT_NEAR(calibrated, 1, 1e-3);
  EXPECT_TRUE(
      refuses([&] { experiment.plan(shared + Assignments{"strategy=central"}); }, {"twice"}));
}

TEST(PrivateValues, ConstantsThatAreMeasuredAndWindowsThatOverlapAreRefused) {
  Experiment experiment(kCommonWorld);
  const Assignments table{"strategy=fedavg", "stop.rounds=1", "model=logistic", "task=regression",
                          "data={format: csv, label: [wet, warm], path: \"" +
                              source_path("tests/data/weather.csv") + "\"}"};
  for (const std::string& privacy : {kForClients, kForExamples}) {
    EXPECT_TRUE(is_accepted(experiment, table + Assignments{privacy}));
    EXPECT_TRUE(
        refuses([&] { experiment.plan(table + Assignments{privacy, "data.normalize=true"}); },
                {"data.normalize"}));
  }
  const Assignments windows = table + Assignments{"data.window=2", "data.stride=1"};
  EXPECT_TRUE(refuses([&] { experiment.plan(windows + Assignments{kForExamples}); },
                      {"overlap", "stride"}));
}

TEST(PrivateValues, ClientsAreSampledByPoissonUnlessTheClockDecidesTheNumberOfRounds) {
  const Experiment experiment(kCommonWorld);
  const Assignments sampled{"strategy={name: fedavg, clients_per_round: 3}", kForClients};
  EXPECT_EQ(experiment.dry_run(sampled + Assignments{"stop.rounds=9"}).total("epsilon"),
            epsilon_of(0.5, 9));
  // A client takes 300 ms.
  for (const auto& [period, share] :
       std::map<std::string, double>{{"0", 1}, {"100ms", 1}, {"1s", 0.5}}) {
    const Results results =
        experiment.dry_run(sampled + Assignments{"stop.time=9.5s", "strategy.period=" + period});
    EXPECT_EQ(results.total("epsilon"), epsilon_of(share, std::llround(results.total("rounds"))))
        << period;
  }
}

TEST(PrivateValues, DeltaIsBelowOneOverTheUnitsByDefault) {
  Experiment experiment(kCommonWorld);
  const Assignments run{"strategy=fedavg", "stop.rounds=1", kForExamples, "data.local_test=null"};
  EXPECT_EQ(experiment.plan(run).accounting->accounting.delta, 1e-5);
  EXPECT_EQ(experiment.plan(run + Assignments{"data.examples=300000"}).accounting->accounting.delta,
            1e-6);
}

TEST(SecureAggregation, AChangeBeyondTheRangeFailsTheRunUnlessTheRangeWasGiven) {
  const Experiment experiment(kCommonWorld);
  const Assignments large{"strategy={name: fedavg, secure_aggregation: true}", "stop.rounds=1",
                          "model=logistic", "train.lr=1000"};
  const Results failed = experiment.run(large);
  EXPECT_EQ(failed.table("summary").cell("status"), "failed");
  EXPECT_TRUE(says(error_of(failed), {"secure_aggregation.range"}));
  const auto cuts = [&](const std::string& range) {
    const Results results =
        experiment.run(large + Assignments{"strategy.secure_aggregation={range: " + range + "}"});
    return results.table("metrics").where("name", "secure_aggregation_cuts").sum("value");
  };
  EXPECT_EQ(cuts("1e-30"), 6 * 15);
  EXPECT_EQ(cuts("1e6"), 0);
}

}  // namespace
}  // namespace starling::private_values_test
