#include <gtest/gtest.h>

#include "tests/support/experiment.h"

namespace starling::timing_test {
namespace {

using Numbers = std::vector<double>;
using Words = std::vector<std::string>;

// The model has 250 parameters, and a byte takes a millisecond. So a greeting of 12 + 8 x 14 bytes
// takes 0.124 s, a request 1.040 s, and a gradient or a model 1.024 s.
class Timing : public testing::Test {
 protected:
  Results play(const std::string& rows, const Assignments& assignments = {}) {
    experiment_.folder.write("trace.csv", "a,b,start,end\n" + rows);
    return experiment_.dry_run(assignments);
  }

  Experiment experiment_{R"(
data: {name: synthetic, features: 24, examples: 100, test_examples: 10}
model: logistic
devices:
  - {count: 1, step_time: 1s}
  - {count: 4, step_time: 2s, strategy: passive}
strategy: baseline
contacts: {kind: trace, path: trace.csv}
network: {bandwidth: 8kbps}
output: {transfers: true}
)"};
};

TEST_F(Timing, ADelegatedStepIsGreetingRequestStepAndReply) {
  const Table sent = play("0,1,0,60\n", {"network.latency=100ms"}).table("transfers");
  EXPECT_EQ(sent.cells("kind"), (Words{"greeting", "greeting", "gradient_request", "gradient"}));
  EXPECT_EQ(sent.numbers("bytes"), (Numbers{124, 124, 1040, 1024}));
  EXPECT_EQ(sent.numbers("start_s"), (Numbers{0, 0, 0.224, 3.364}));
  EXPECT_EQ(sent.numbers("end_s"), (Numbers{0.224, 0.224, 1.364, 4.488}));
}

TEST_F(Timing, NoStepStartsThatWillNotFit) {
  EXPECT_EQ(play("0,1,0,4.188\n").total("steps"), 1);
  const Results too_short = play("0,1,0,4.187999999\n");
  EXPECT_EQ(too_short.total("messages"), 2);
  EXPECT_EQ(too_short.table("choices").where("device", "0").cell("reason"), "time");
}

TEST_F(Timing, ExchangesRepeatUntilOneDoesNotFit) {
  const Assignments five{"strategy={name: baseline, exchanges: 5}"};
  EXPECT_EQ(play("0,1,0,13\n", five).total("steps"), 3);
  EXPECT_EQ(play("0,1,0,60\n", five).total("steps"), 5);
}

TEST_F(Timing, TheBitBudgetIsTheLargestPowerOfTwoThatFits) {
  // At 8 bits the request has 294 bytes and the reply 278.
  const auto bits = [&](const std::string& end, const std::string& max_bits) {
    const Results results = play("0,1,0," + end, {"strategy={name: quantize, min_bits: 4}",
                                                  "devices.1.max_bits=" + max_bits});
    return results.table("transfers").where("kind", "gradient").numbers("bits");
  };
  EXPECT_EQ(bits("2.696", "64"), Numbers{8});
  EXPECT_EQ(bits("2.695", "64"), Numbers{4});
  EXPECT_EQ(bits("2.4", "64"), Numbers{});
  EXPECT_EQ(bits("60", "64"), Numbers{32});
  EXPECT_EQ(bits("60", "31"), Numbers{16});
}

TEST_F(Timing, ATransferThatOutlastsItsContactIsCutAndWasted) {
  // Both sides ask at once, and the slow side's reply is held up by its own limit.
  const Results results =
      play("0,1,0,4.5\n0,2,0,4.5\n", {"contacts.when_busy=parallel", "devices.0.downlink=8kbps"});
  const Table cut = results.table("transfers").where("outcome", "cut");
  EXPECT_EQ(cut.numbers("end_s"), (Numbers{4.5, 4.5}));
  EXPECT_EQ(cut.numbers("bytes"), (Numbers{606, 606}));
  EXPECT_EQ(results.total("bytes_wasted"), 1212);
  EXPECT_EQ(results.total("steps"), 0);
}

TEST_F(Timing, ABusyDeviceWaitsSkipsOrWorksInParallel) {
  const auto requests = [&](const Assignments& rules) {
    const Results results = play("0,1,0,10\n0,2,1,20\n0,3,6,7\n", rules);
    EXPECT_EQ(results.total("contacts"), 3);
    return results.table("transfers")
        .where("kind", "greeting")
        .where("from", "0")
        .numbers("start_s");
  };
  EXPECT_EQ(requests({}), (Numbers{0, 4.188}));
  EXPECT_EQ(requests({"contacts.hold=contact"}), (Numbers{0, 10}));
  EXPECT_EQ(requests({"contacts.when_busy=skip"}), (Numbers{0, 6}));
  EXPECT_EQ(requests({"contacts.when_busy=skip", "contacts.hold=contact"}), Numbers{0});
  EXPECT_EQ(requests({"contacts.when_busy=parallel"}), (Numbers{0, 1, 6}));
}

TEST_F(Timing, AServersCapacityIsABottleneck) {
  const Assignments round{"strategy=fedavg", "contacts=star", "stop.rounds=1",
                          "devices={count: 4, step_time: 1s}"};
  EXPECT_EQ(experiment_.dry_run(round).total("time_s"), 3.08);
  Assignments limited = round;
  limited.emplace_back("server={uplink: 8kbps, downlink: 16kbps}");
  EXPECT_EQ(experiment_.dry_run(limited).total("time_s"), 7.24);  // 4 x 1.040 + 1 + 2 x 1.040
}

TEST_F(Timing, ADeadlineCutsAStragglersUpload) {
  const Results results = experiment_.dry_run(
      {"strategy={name: fedavg, deadline: 4s}", "contacts=star", "stop.rounds=2",
       "devices={count: 5, step_time: {cycle: [1s, 1s, 1s, 1s, 2.5s]}}"});
  EXPECT_EQ(results.total("time_s"), 8);
  EXPECT_EQ(results.table("transfers").where("outcome", "cut").numbers("bytes"),
            (Numbers{460, 460}));
}

TEST_F(Timing, TenClientsInThreeRoundsCarryTheirParametersEachWay) {
  const Results results = experiment_.dry_run({"strategy=fedavg", "contacts=star", "stop.rounds=3",
                                               "devices={count: 10}", "data.features=784"});
  EXPECT_EQ(results.total("payload_bytes"), 2 * 942'000);
}

TEST_F(Timing, ALoneDeviceSendsNothing) {
  const Results results = experiment_.dry_run(
      {"strategy=gossip", "contacts=star", "stop.rounds=3", "devices={count: 1}"});
  EXPECT_EQ(results.total("rounds"), 3);
  EXPECT_EQ(results.total("messages"), 0);
}

}  // namespace
}  // namespace starling::timing_test
