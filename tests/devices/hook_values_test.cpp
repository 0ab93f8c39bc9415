#include "models/torch/extension.h"
#include "tests/support/assertions.h"
#include "tests/support/bench.h"
#include "tests/support/script.h"

// What the hooks of the strategy API compute.
namespace starling::hook_values_test {
namespace {

const std::string kFederation = std::string(kTinyWorld) + R"(
strategy: fedavg
devices: {count: 4, size: 1, step_time: 1s}
stop: {rounds: 3}
output: {transfers: true}
)";

/// The last layer has 20 inputs and a bias for each of 4 classes.
constexpr std::ptrdiff_t kHead = 21L * 4;

TEST(PrivateParameters, StayWithEachClientWhileTheRestIsAveraged) {
  Experiment experiment(kFederation);
  const Assignments chosen{"strategy=private-head"};
  const Plan plan = experiment.plan(chosen);
  oracle::Vector global = Script(plan).weights;
  std::vector<oracle::Vector> own(4, global);
  for (int round = 0; round < 3; ++round) {
    oracle::Vector mean(global.size());
    for (DeviceId id = 0; id < 4; ++id) {
      Script client(plan, id);
      client.weights = own[id];
      std::copy(global.begin(), global.end() - kHead, client.weights.begin());
      client.own_step();
      own[id] = client.weights;
      mean = oracle::mix(1, mean, 0.25, client.weights);
    }
    std::copy(mean.begin(), mean.end() - kHead, global.begin());
  }
  EXPECT_LT(largest_difference(experiment.trained("server", chosen), global), kExact);
  EXPECT_LT(largest_difference(experiment.trained("2", chosen), own[2]), kExact);
}

TEST(PrivateParameters, OutlastAPeersModelThatArrivesDuringAStep) {
  Experiment experiment(kFederation);
  for (Assignments chosen :
       {Assignments{"strategy=private-gossip", "contacts=sequence", "stop={}"},
        Assignments{"strategy=private-d-psgd", "contacts=complete", "stop.rounds=1"}}) {
    SCOPED_TRACE(chosen.front());
    chosen.emplace_back("devices={count: 2, size: 1, step_time: {cycle: [2s, 1s]}}");
    const Plan plan = experiment.plan(chosen);
    Script first(plan, 0);
    Script second(plan, 1);
    first.own_step();
    second.own_step();
    const oracle::Vector mean = oracle::mix(0.5, first.weights, 0.5, second.weights);
    std::copy(mean.begin(), mean.end() - kHead, first.weights.begin());
    EXPECT_LT(largest_difference(experiment.trained("0", chosen), first.weights), kExact);
  }
}

TEST(PrivateParameters, AreNotLeftOutOfTheGradientOfAPeersModel) {
  Experiment experiment(kTinyWorld);
  for (const std::string asker : {"greedy", "opportunistic"}) {
    const auto helped_by = [&](const std::string& helper) {
      return experiment.trained(
          "0",
          {"contacts=sequence", "stop={}", "strategy=" + asker,
           text("devices={{count: 2, size: 1, strategy: {{cycle: [{}, {}]}}}}", asker, helper)});
    };
    const oracle::Vector helped = helped_by("gossip");
    EXPECT_EQ(helped_by("private-gossip"), helped) << asker;
    EXPECT_NE(
        helped,
        Script(experiment.plan({"strategy=local", "devices={count: 2, size: 1}", "stop.rounds=1"}))
            .weights);
  }
}

TEST(ManyServers, TwoTiersOfWeightedMeansAreOneWeightedMean) {
  Experiment experiment(kFederation);
  EXPECT_LT(largest_difference(experiment.trained("server-2", {"strategy=two-tier"}),
                               experiment.trained("server")),
            kExact);
}

TEST(Metrics, HoldTheValueThatWasLogged) {
  Experiment experiment(kFederation);
  const Plan plan = experiment.plan();
  Script own(plan, 3);
  const oracle::Vector start = own.weights;
  own.own_step();
  double squared_drift = 0;
  for (const double gap : oracle::mix(1, own.weights, -1, start)) squared_drift += gap * gap;
  const Table rows = experiment.run({"strategy=drift"}).table("metrics");
  EXPECT_EQ(rows.size(), 12);
  EXPECT_NEAR(rows.where("device", "3").numbers("value").at(0), squared_drift, kExact);
}

TEST(ClientSelection, ByLossPaysForItsQuestionsAndTrainsTheWorst) {
  Experiment experiment(kFederation);
  const Assignments chosen{"strategy={name: by-loss, clients_per_round: 1}", "stop.rounds=1"};
  Bench bench(kFederation, chosen);
  std::vector<double> losses;
  for (DeviceId id = 0; id < 4; ++id) {
    const Weights model = bench.initial(1);
    const Value loss = mean_loss(model, bench.examples(id));
    losses.push_back(std::any_cast<std::vector<double>>(model.space->dataflow->read(loss)).at(0));
  }
  const Results results = experiment.run(chosen);
  const Table sent = results.table("transfers");
  EXPECT_EQ(sent.where("kind", "update").number("from"),
            std::ranges::max_element(losses) - losses.begin());
  EXPECT_EQ(sent.where("kind", "loss_report").numbers("bytes"), std::vector<double>(4, 12 + 8));
  EXPECT_EQ(sent.where("kind", "loss_request").size(), 4);

  // A forward pass has 540 multiply-adds. A gradient has three times those, less the first
  // layer's 60.
  EXPECT_NEAR(results.total("time_s"), 1 + (540.0 / 1560), 1e-9);
  EXPECT_EQ(results.total("flops"), 2 * 6 * ((4 * 540) + 1560));
}

struct Midway {
  static constexpr OpName kOp{user_op(300), "midway"};
  double share = 0;
  at::Tensor operator()(const at::Tensor& x, const at::Tensor& y) const { return x.lerp(y, share); }
};

TEST(OwnOps, AreDeclaredByOneStruct) {
  register_op<Midway>();
  Bench bench(kFederation, {});
  const Weights x = bench.initial(1);
  EXPECT_LT(largest_difference(read_numbers(apply_op(Midway{0.25}, x, 5 * x)), read_numbers(2 * x)),
            kExact);
  EXPECT_TRUE(throws([&] { read_numbers(apply_op(Midway{}, x)); }, {"midway", "fewer inputs"}));
  EXPECT_TRUE(
      throws([&] { Correction{.hook = OpCode{777}}.applied_to(x, x); }, {"unknown op code 777"}));
}

}  // namespace
}  // namespace starling::hook_values_test
