#include <gtest/gtest.h>

#include "experiments/memory/budget.h"
#include "experiments/study.h"
#include "models/backend/torch/kernels/compute.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/agreement.h"

// Runs whose ranks are threads of this process, on the CPU and on stand-in GPUs.
namespace starling::split_runs_test {
namespace {

const Assignments kLargeRounds{"devices={count: 200}", "contacts=star",
                               "strategy={name: fedavg, clients_per_round: 60}", "stop.rounds=4"};

Assignments with(Assignments assignments, const Assignments& more) {
  assignments.insert(assignments.end(), more.begin(), more.end());
  return assignments;
}

TEST(SplitRuns, AFedAvgRoundMovesFourModelsForSixtyClients) {
  Experiment experiment(kFourDevices, Experiment::kSharedKeys);
  experiment.is_profiled = true;
  const Results alone = experiment.run(kLargeRounds);
  const Results split = experiment.run_on_ranks(3, kLargeRounds);
  EXPECT_TRUE(split.numbers() == alone.numbers());
  for (const char* count : {"steps", "examples", "flops", "tuned_flops"})
    EXPECT_EQ(split.profiled(count), alone.profiled(count)) << count;
  const auto model = static_cast<double>(8 * experiment.plan().problem.architecture.at(3).count);
  // Now and then a client's list of examples moves too, and the last model to be saved.
  EXPECT_LE(split.profiled("moved_bytes"), 4 * 6 * model);
  EXPECT_GE(split.profiled("moved_bytes"), 4 * 4 * model);
  EXPECT_EQ(alone.profiled("moved_bytes"), 0);
}

TEST(SplitRuns, ADivergedRunEndsAsInOneProcess) {
  const Experiment experiment(kFourDevices, Experiment::kSharedKeys);
  const Assignments wild{"strategy=d-psgd", "train.lr=1e200", "stop.rounds=6",
                         "evaluate.every_rounds=1"};
  const Results alone = experiment.run(wild);
  EXPECT_EQ(alone.table("summary").cell("status"), "diverged");
  EXPECT_TRUE(experiment.run_on_ranks(3, wild).numbers() == alone.numbers());
}

TEST(SplitRuns, RanksThatCannotBeginSayWhy) {
  const Experiment experiment(kFourDevices, Experiment::kSharedKeys);
  Compute compute = torch_compute();
  compute.make_backend = [made = std::make_shared<std::atomic<int>>()](
                             const Problem& problem, const ComputeSettings& settings) {
    if (++*made == 3) throw OutOfMemory("the GPU is full");
    return torch_compute().make_backend(problem, settings);
  };
  EXPECT_TRUE(throws([&] { experiment.run_with(compute, {}, 1, "cpu,cpu,cpu", true); },
                     {"on rank", "the GPU is full"}));
}

TEST(SplitRuns, EachRankNeedsOnlyItsShareOfTheModels) {
  Experiment experiment(kFourDevices, Experiment::kSharedKeys);
  Plan plan = experiment.plan(
      {"strategy=d-psgd", "model.layers=[{dense: 100000}, relu]", "runtime.memory_limit=1000GiB"});
  const MemoryBudget whole = budget_memory(plan, 1, false);
  plan.runtime.split_ranks = 4;
  const MemoryBudget part = budget_memory(plan, 1, false);
  EXPECT_EQ(part.resident, whole.resident / 4);
  EXPECT_LE(part.needed, whole.needed - (0.75 * whole.resident));
  plan.runtime.processes_here = 4;
  plan.runtime.memory_limit = 3.9 * part.needed;
  EXPECT_TRUE(refuses([&] { budget_memory(plan, 1, false); }, {"on each of 4 ranks"}));
}

class SeveralGpus : public testing::Test {
 protected:
  /// Also counts the GPUs that computed.
  Results run(const Assignments& assignments, const std::string& device, bool split = false) {
    StandIn::counters().ops_by_gpu = {};
    Results results = experiment_.run_with(StandIn::as_a_gpu(), assignments, 3, device, split);
    // Trying a GPU takes a few ops.
    busy_gpus_ = std::ranges::count_if(StandIn::counters().ops_by_gpu,
                                       [](std::int64_t ops) { return ops > 20; });
    return results;
  }

  SeveralStandIns gpus_{3};
  Experiment experiment_{kFourDevices, Experiment::kSharedKeys};
  std::int64_t busy_gpus_ = 0;
};

TEST_F(SeveralGpus, TakeTheRunsOfASweep) {
  const Assignments sweep{"sweep.seed=[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]", "stop.rounds=5",
                          "runtime.side_by_side=2"};
  const Results on_one = run(sweep, "cuda");
  EXPECT_EQ(busy_gpus_, 1);
  EXPECT_TRUE(run(sweep, "cuda:all").numbers() == on_one.numbers());
  EXPECT_EQ(busy_gpus_, 3);
  EXPECT_TRUE(run(sweep, "cuda:2, cuda:1").numbers() == on_one.numbers());
  EXPECT_EQ(busy_gpus_, 2);
  EXPECT_EQ(StandIn::counters().ops_by_gpu[0], 0);
}

TEST_F(SeveralGpus, TakeTheDevicesOfOneRunInBatches) {
  experiment_.is_profiled = true;
  for (const Assignments& world :
       {kLargeRounds, Assignments{"devices={count: 60}", "strategy=d-psgd", "stop.rounds=4"}}) {
    const Results split = run(world, "cuda:all", /*split=*/true);
    EXPECT_EQ(busy_gpus_, 3);
    expect_near(split, experiment_.run(world), experiment_.plan().problem.architecture);
    // A GPU has twenty of the sixty devices.
    EXPECT_GE(split.profiled("steps_per_pass"), 15);
    const Results watched =
        run(with(world, {"evaluate.every_rounds=1", "output.checkpoint_every=0"}), "cuda:all",
            /*split=*/true);
    const std::string model = world == kLargeRounds ? "/server.safetensors" : "/7.safetensors";
    EXPECT_TRUE(watched.file(model) == split.file(model));
    EXPECT_EQ(watched.profiled("training_passes"), split.profiled("training_passes"));
  }
}

TEST_F(SeveralGpus, SpillTheirIdleModels) {
  const Assignments world{"devices={count: 60}", "strategy=d-psgd", "runtime.batch_memory=1MiB"};
  const double least =
      budget_memory(experiment_.plan(with(world, {"runtime.batch=true"})), 3, false).besides_models;
  for (const char* memory : {"device", "host"}) {
    const Assignments spilling = with(
        world, {text("runtime.memory={}", memory), "runtime.spill=" + experiment_.folder.path(),
                text("runtime.memory_limit={:.0f}B", least + 5000)});
    for (const bool split : {false, true})
      EXPECT_TRUE(run(spilling, "cuda:all", split).numbers() ==
                  run(world, "cuda:all", split).numbers());
  }
}

TEST_F(SeveralGpus, MustExistAndDiffer) {
  EXPECT_TRUE(refuses([&] { run({}, "cuda:0,cuda:3"); }, {"--device", "no cuda:3"}));
  EXPECT_TRUE(refuses([&] { run({}, "cuda:1,cuda:1"); }, {"--device", "listed twice"}));
  EXPECT_TRUE(refuses([&] { experiment_.plan({"runtime.device=cpu,cuda:0"}); }, {"cuda:all"}));
}

TEST(Spill, LetsARunInThatWouldBeRefused) {
  Experiment experiment(kFourDevices, Experiment::kSharedKeys);
  const Assignments large{"strategy=d-psgd", "devices={count: 200}",
                          "model.layers=[{dense: 100000}, relu]", "runtime.memory_limit=1GiB"};
  EXPECT_TRUE(refuses([&] { budget_memory(experiment.plan(large), 1, false); }, {"runtime.spill"}));
  const MemoryBudget budget =
      budget_memory(experiment.plan(with(large, {"runtime.spill=x"})), 1, false);
  EXPECT_LT(budget.needed, budget.limit);
  EXPECT_EQ(budget.kept_from_spilling, std::int64_t(budget.needed - budget.besides_models));
  const std::string file = experiment.folder.write("a file", "");
  EXPECT_TRUE(refuses([&] { experiment.run({"runtime.spill=" + file}); }, {file, "runtime.spill"}));
}

}  // namespace
}  // namespace starling::split_runs_test
