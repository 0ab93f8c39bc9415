#include <gtest/gtest.h>

#include "devices/api/device.h"
#include "experiments/study.h"
#include "models/backend/torch/kernels/compute.h"
#include "models/torch/extension.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/agreement.h"

namespace starling::side_by_side_test {
namespace {

/// For each run, how many steps of other runs shared its passes.
std::vector<double> company_of(const Results& results) {
  std::vector<double> steps;
  for (const std::string& run : results.table("summary").cells("run"))
    steps.push_back(results.profiled("steps_of_other_runs", run));
  return steps;
}

TEST(SideBySide, SeedsAndRatesShareTheirPassesAndKeepTheirResults) {
  const Results results =
      expect_agreement({"train.optimizer=adam",
                        "sweep={seed: [0, 1], train.lr: [0.01, 0.002], train.l2: [0, 0.1]}"});
  // A run has 16 steps.
  EXPECT_EQ(company_of(results), std::vector<double>(8, 7 * 16));
}

TEST(SideBySide, UnlikeStrategiesAndPartitionsKeepTheirResults) {
  const Results results = expect_agreement(
      {"sweep={strategy: [fedavg, scaffold, gossip, DROppCL, d-psgd], data.partition.examples: [5, "
       "9], model.init: [torch, glorot]}",
       "runtime.side_by_side=20"});
  for (const double steps : company_of(results)) EXPECT_GT(steps, 0);
}

TEST(SideBySide, OptimizersWithUnlikeStatesFillTheirSubModelsTogether) {
  const Results results = expect_agreement(
      {"strategy=momentum dropout", "sweep.train.optimizer=[adam, ampadam, adamfp16]"});
  for (const double steps : company_of(results)) EXPECT_GT(steps, 0);
}

TEST(SideBySide, RunsOfAnotherModelOrDataAreKeptApart) {
  for (const char* sweep :
       {"sweep.model.layers=[[{dense: 6}, relu], [{dense: 6}, tanh]]", "sweep.data.seed=[0, 1]",
        "sweep.evaluate.per_label=[1, 2]", "sweep.data.normalize=[true, false]"})
    EXPECT_EQ(company_of(expect_agreement({sweep})), std::vector<double>(2, 0)) << sweep;
  EXPECT_EQ(company_of(expect_agreement({"sweep.seed=[0, 1, 2]", "runtime.side_by_side=2"})),
            (std::vector<double>{16, 16, 0}));
}

TEST(SideBySide, ARunThatDivergesLeavesTheOthersAlone) {
  // The wild run has more steps, so that it also trains on alone at a rate past float32's range.
  Results results;
  cost_of(
      {"runtime.dtype=float32",
       "sweep.together=[{train.lr: 1e200, train.epochs: 3}, {train.lr: 0.05, train.epochs: 1}]"},
      StandIn().capacity, &results);
  const Table summary = results.table("summary");
  EXPECT_EQ(summary.cells("status"), (std::vector<std::string>{"diverged", "ok"}));
  EXPECT_GT(company_of(results).back(), 0);
  EXPECT_NEAR(summary.number("loss"),
              Experiment(kFourDevices, Experiment::kSharedKeys)
                  .run({"runtime.dtype=float32"})
                  .total("loss"),
              1e-6);
}

TEST(SideBySide, RunsThatFillTheGpuTogetherAreDoneAlone) {
  const Assignments sweep{"strategy=gossip", "model=2nn", "runtime.memory=device",
                          "runtime.batch_memory=1GiB", "sweep.seed=[0, 1, 2, 3]"};
  Results together;
  Results alone;
  const std::int64_t needed = cost_of(sweep, StandIn().capacity, &together).peak_bytes;
  cost_of(sweep, needed / 2, &alone);
  EXPECT_GT(company_of(together).front(), 0);
  EXPECT_EQ(company_of(alone), std::vector<double>(4, 0));
  expect_near(alone, together,
              Experiment(kFourDevices, Experiment::kSharedKeys).plan(sweep).problem.architecture);
}

/// Trains at every contact, with a hook that can interrupt the study in the middle of a turn.
class InterruptedSweep : public testing::Test {
 protected:
  static inline std::function<void()> on_step;

  struct Watch {
    static constexpr OpName kOp{user_op(2), "watched"};
    at::Tensor operator()(const at::Tensor& /*weights*/, const at::Tensor& gradient) const {
      on_step();
      return gradient;
    }
  };

  InterruptedSweep() {
    static const OpCode kHook = register_op<Watch>();
    struct Watched final : Device {
      using Device::Device;
      Task<> on_contact(Contact /*contact*/) override {
        const LocalTrainingOptions hooked{.correction = {.hook = kHook}};
        model_ = co_await train(model_, optimizer_, steps_per_epoch(), hooked);
      }
    };
    experiment_.catalog.strategies.add({"watched"}, {.make_device = make<Watched>()});
  }

  /// Returns the steps that were computed.
  int run(int threads, int stop_after = -1) {
    quieten_log();
    const std::string unequal_runs =
        "sweep.together=[{seed: 0, stop.rounds: 6}, {seed: 1, stop.rounds: 2}, "
        "{seed: 2, stop.rounds: 5}, {seed: 3, stop.rounds: 2}]";
    Study study({.config_path = experiment_.path(),
                 .assignments = {"strategy=watched", "model=2nn", "devices={count: 4, size: 5}",
                                 "data.partition={kind: dirichlet, alpha: 1}", "data.examples=60",
                                 "runtime={batch: true, side_by_side: 3, batch_memory: 4MiB}",
                                 unequal_runs},
                 .out = out_,
                 .threads = threads,
                 .device = "cpu",
                 .resume = true,
                 .report = false},
                experiment_.catalog, torch_compute());
    std::atomic<int> steps = 0;
    on_step = [&] {
      if (++steps == stop_after) study.interrupt();
    };
    try {
      study.run();
    } catch (const Interrupted&) {
      EXPECT_GE(stop_after, 0);
    }
    return steps;
  }

  Experiment experiment_{kFourDevices, Experiment::kSharedKeys};
  std::string out_ = experiment_.folder.path("out");
};

TEST_F(InterruptedSweep, ResumesInStepAndRepeatsNothing) {
  const int all = run(1);
  const auto expected = Results::in_folder(out_).numbers();
  int cut_short = 0;
  for (int cut = 1; cut < all; cut += all / 12) {
    std::filesystem::remove_all(out_);
    const int before = run(1 + (cut % 2), cut);
    cut_short += before < all ? 1 : 0;
    EXPECT_EQ(before + run(2 - (cut % 2)), all) << cut;
    ASSERT_TRUE(Results::in_folder(out_).numbers() == expected) << cut;
  }
  EXPECT_GT(cut_short, 8);
}

}  // namespace
}  // namespace starling::side_by_side_test
