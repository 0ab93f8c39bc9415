#include <gtest/gtest.h>

#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/experiment.h"

namespace starling::churn_test {
namespace {

using Numbers = std::vector<double>;

// A byte takes a millisecond, and a model or an update 1.040 s.
class Churn : public testing::Test {
 protected:
  Results play(const std::string& periods, Assignments assignments = {}) {
    assignments.insert(
        assignments.begin(),
        text("availability={{kind: trace, path: {}}}",
             experiment_.folder.write("online.csv", "device,start,end\n" + periods)));
    return experiment_.dry_run(assignments);
  }

  Experiment experiment_{R"(
data: {name: synthetic, features: 24, examples: 100, test_examples: 10}
model: logistic
strategy: {name: fedavg, deadline: 5s}
devices: {count: 5, step_time: 1s}
network: {bandwidth: 8kbps}
stop: {rounds: 2}
output: {transfers: true}
)"};
};

TEST_F(Churn, AClientThatDropsMidUploadWastesItsBytesAndRejoins) {
  const Results results =
      play("0,0,99\n1,0,99\n2,0,99\n3,0,99\n4,0,2.5\n4,4,99\n", {"evaluate.every_rounds=1"});
  EXPECT_EQ(results.table("accuracy").numbers("time_s"), (Numbers{0, 5, 8.08}));
  EXPECT_EQ(results.total("bytes_wasted"), 460);
  EXPECT_EQ(results.table("transfers").where("kind", "update").where("outcome", "delivered").size(),
            4 + 5);
}

TEST_F(Churn, AServerWaitsForSomeoneAndEndsWhenNobodyCanCome) {
  const Results results = play("0,0,1\n1,20,24\n", {"stop.rounds=9"});
  EXPECT_EQ(results.table("summary").cell("status"), "ok");
  EXPECT_EQ(results.table("transfers").numbers("start_s"), (Numbers{0, 20, 22.04, 23.08}));
  EXPECT_EQ(results.total("rounds"), 3);
}

TEST_F(Churn, AContactWaitsForBothSidesAndSharesTheTracesNamesAndClock) {
  const std::string trace =
      experiment_.folder.write("trace.csv", "a,b,start,end\nann,bob,1000,1060\n");
  const Results results =
      play("bob,1010,2000\nann,900,2000\n", {"strategy=gossip", "devices.count=2", "stop=null",
                                             text("contacts={{kind: trace, path: {}}}", trace)});
  EXPECT_EQ(results.table("transfers").numbers("start_s").front(), 10);
  EXPECT_EQ(results.table("devices").numbers("online"), (Numbers{1, 0, 1, 1}));
}

TEST_F(Churn, AnOnOffProcessIsOnlineForItsShareWhateverTheStrategy) {
  const auto online = [&](const std::string& strategy) {
    return experiment_
        .dry_run({"availability={kind: on-off, mean_on: 30s, mean_off: 10s}",
                  "strategy=" + strategy, "contacts=random-pairs", "devices.count=100",
                  "evaluate.every=1min", "stop={time: 30min}"})
        .table("devices");
  };
  const Table first = online("local");
  EXPECT_NEAR(first.sum("online") / static_cast<double>(first.size()), 0.75, 0.03);
  EXPECT_EQ(first.cells("online"), online("gossip").cells("online"));
}

TEST_F(Churn, SpeedAndLinksComeFromAFileAndFlopsTakeTime) {
  // 20 examples of 960 FLOPs each.
  const std::string file =
      experiment_.folder.write("phones.csv", "Device;Speed;up\n1;0,0096;4\n0;0,0192;8\n");
  const Results results = experiment_.dry_run(
      {"strategy=fedavg", "stop.rounds=1", "data.partition={kind: iid, examples: 20}",
       text("devices={{count: 2, speed: {{file: {0}, unit: MFLOP/s}}, uplink: {{file: {0}, column: "
            "up, unit: kbps}}}}",
            file)});
  EXPECT_EQ(results.table("transfers").where("kind", "update").numbers("end_s"),
            (Numbers{3.08, 5.12}));
  EXPECT_TRUE(
      refuses([&] { experiment_.plan({text("devices.speed={{file: {}, unit: MFLOP/s}}", file)}); },
              {"no row for device 2"}));
  EXPECT_TRUE(refuses([&] { experiment_.plan({text("devices.speed={{file: {}}}", file)}); },
                      {"phones.csv:2", "unit"}));
}

TEST_F(Churn, EnergyIsCountedUntilTheBatteryRunsOut) {
  const Assignments costs{"strategy=fedavg",
                          "devices={count: 1, step_time: 1s, compute_watts: 2W, send_energy: 1mJ, "
                          "receive_energy: 0.5mJ}"};
  const Results results = experiment_.dry_run(costs);
  EXPECT_DOUBLE_EQ(results.total("compute_j"), 2 * 4 * 2);
  EXPECT_DOUBLE_EQ(results.total("radio_j"), 2 * 1.56);

  Assignments weak = costs;
  weak.insert(weak.end(), {"devices.battery=13.08J",
                           "stop.rounds=9"});  // One round, the next model, and 1.5 s of work.
  const Results drained = experiment_.dry_run(weak);
  EXPECT_NEAR(drained.total("time_s"), 6.08 + 1.04 + 1.5, 1e-8);
  EXPECT_EQ(drained.total("steps"), 4);
  EXPECT_NEAR(drained.table("devices").where("device", "0").number("battery_j"), 0, 1e-12);
  EXPECT_EQ(drained.table("choices").cell("event"), "exhausted");
}

TEST_F(Churn, ARunEndsWithItsLastBatteryWheneverItIsEvaluated) {
  const Table summary =
      experiment_
          .dry_run({"devices={count: 2, step_time: 1s, compute_watts: 1W, battery: 3J}",
                    "strategy=fedavg", "network={}", "train.batch_size=full", "stop.rounds=100",
                    "sweep.evaluate.every=[1s, 1min, 1d]"})
          .table("summary");
  EXPECT_EQ(summary.numbers("time_s"), (Numbers{3, 3, 3}));
}

TEST_F(Churn, ARunEndsAndSaysWhyOnceNoLinkCanBeUsedAgain) {
  testing::internal::CaptureStderr();
  const Results results = experiment_.dry_run(
      {"devices=[{count: 1, step_time: 1s, compute_watts: 1W, battery: 1mJ}, {count: 2}]",
       "strategy=gossip", "stop.rounds=9",
       "availability={kind: on-off, mean_on: 1s, mean_off: 1s}"});
  EXPECT_TRUE(says(testing::internal::GetCapturedStderr(), {"ends early", "no two linked"}));
  EXPECT_LT(results.total("rounds"), 9);
}

TEST_F(Churn, AFractionOfTheClientsIsRoundedToACount) {
  const Table transfers = experiment_.dry_run({"strategy.fraction=0.55"}).table("transfers");
  EXPECT_EQ(transfers.where("kind", "update").size(), 2 * 3);
}

}  // namespace
}  // namespace starling::churn_test
