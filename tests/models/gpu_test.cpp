#include <gtest/gtest.h>

#include "experiments/memory/budget.h"
#include "experiments/memory/estimates.h"
#include "experiments/study.h"
#include "sim/io/strings.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/agreement.h"

// Choosing a GPU and living within its memory, on the stand-in device.
namespace starling::gpu_test {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

TEST(Gpus, OneWithoutKernelsIsPassedOverOrRefused) {
  EXPECT_EQ(StandIn::as_a_gpu().resolve_device("auto", 0), "standin:0");
  StandIn::counters().has_kernels = false;
  const Compute old = StandIn::as_a_gpu();
  EXPECT_EQ(old.resolve_device("auto", 0), "cpu");
  for (const char* wanted : {"cuda", "cuda:0"})
    EXPECT_TRUE(refuses([&] { old.resolve_device(wanted, 0); }, {"standin:0", "no kernel image"}));
  EXPECT_TRUE(says(old.gpus().front(), {"unusable", "no kernel image"}));
  StandIn::counters().has_kernels = true;
  EXPECT_TRUE(refuses([&] { old.resolve_device("cuda:1", 0); }, {"no cuda:1", "standin:0"}));
}

TEST(Gpus, AreTakenByShardsInTurn) {
  const Experiment experiment(kFourDevices, Experiment::kSharedKeys);
  Compute three_gpus = StandIn::compute();
  three_gpus.resolve_device = [](const std::string&, int rank) {
    return text("cuda:{}", rank % 3);
  };
  three_gpus.free_memory = [](const std::string&) { return 1e9; };
  std::vector<std::string> taken;
  for (std::size_t shard = 0; shard < 4; ++shard) {
    Study study({.config_path = experiment.path(),
                 .assignments = {"contacts=null"},
                 .shard = StudyOptions::Shard{shard, 4}},
                experiment.catalog, three_gpus);
    taken.push_back(study.plan(0).compute.device);
  }
  EXPECT_EQ(taken, (std::vector<std::string>{"cuda:0", "cuda:1", "cuda:2", "cuda:0"}));
}

TEST(Gpus, Tf32IsOneChoiceAndPartOfARunsId) {
  Results allowed;
  Results exact;
  cost_of({"runtime.tf32=true"}, StandIn().capacity, &allowed);
  EXPECT_EQ(StandIn::tf32(), std::pair(true, true));
  cost_of({}, StandIn().capacity, &exact);
  EXPECT_EQ(StandIn::tf32(), std::pair(false, false));
  EXPECT_NE(allowed.table("summary").cell("run"), exact.table("summary").cell("run"));
}

using GpuMemory = testing::TestWithParam<const char*>;

TEST_P(GpuMemory, StrategiesMoveValuesAndChangeNoResult) {
  // The devices' state takes 20 MiB, which is many windows.
  const auto with = [](const std::string& memory, Results* results,
                       std::int64_t capacity = StandIn().capacity) {
    return cost_of({"strategy=gossip", "model=2nn", "devices={count: 20}", "train.optimizer=adam",
                    "runtime.batch_memory=4MiB", "runtime.memory=" + memory, GetParam()},
                   capacity, results);
  };
  Results resident;
  Results moved;
  const StandIn on_device = with("device", &resident);
  EXPECT_EQ(with("auto", &moved).copies, on_device.copies);
  const StandIn on_host = with("host", &moved);
  EXPECT_EQ(moved.numbers(), resident.numbers());
  const StandIn pinned = with("pinned", &moved);
  EXPECT_EQ(moved.numbers(), resident.numbers());
  EXPECT_GT(on_device.peak_bytes, 20 * kMiB);
  EXPECT_LT(std::max(pinned.peak_bytes, on_host.peak_bytes), 16 * kMiB);
  EXPECT_GT(pinned.second_stream_copies, 0);
  EXPECT_EQ(on_host.second_stream_copies, 0);
  EXPECT_LT(pinned.synchronisations, on_host.synchronisations);
  EXPECT_GT(with("auto", &moved, 16 * kMiB).second_stream_copies, 0);
  EXPECT_EQ(moved.numbers(), resident.numbers());
}

INSTANTIATE_TEST_SUITE_P(, GpuMemory, testing::Values("runtime.batch=true", "runtime.batch=false"));

TEST(Gpus, CachedBlocksCountAsFree) {
  StandIn& gpu = StandIn::counters();
  gpu = {.bytes = gpu.bytes, .cached_bytes = 900 * kMiB, .capacity = 1024 * kMiB};
  EXPECT_EQ(StandIn::compute().free_memory("standin:0"), gpu.capacity - gpu.bytes);
  gpu.capacity = StandIn().capacity;

  // A run wants 29 MiB to be free. The first leaves too much in the cache for that.
  const StandIn sweep = cost_of({"strategy=gossip", "model=2nn", "devices={count: 40}",
                                 "runtime.side_by_side=1", "sweep.seed=[0, 1]"},
                                40 * kMiB);
  EXPECT_GT(sweep.peak_bytes, (40 - 29) * kMiB);
  EXPECT_EQ(sweep.second_stream_copies, 0);
}

TEST(Gpus, PinnedBlocksAreCountedAsPowersOfTwo) {
  using enum ComputeSettings::Memory;
  // A model of 336,024 bytes takes 524,288 when pinned: 320 MiB for these devices, against 500.
  Experiment experiment(kFourDevices, Experiment::kSharedKeys);
  const auto plan_within = [&](const std::string& limit, const std::string& memory) {
    return experiment.plan({"strategy=gossip", "model=2nn", "data.examples=12000",
                            "devices={count: 1000}", "runtime.memory_limit=" + limit,
                            "runtime.memory=" + memory});
  };
  const auto place = [&](const std::string& limit, double free) {
    const Plan plan = plan_within(limit, "auto");
    return place_for_idle_values(std::array{&plan}, free);
  };
  EXPECT_EQ(budget_memory(plan_within("1GiB", "auto"), 1, false).lost_by_pinning,
            1000 * (524'288 - 336'024));
  EXPECT_EQ(place("600MiB", 1e10), kDevice);
  EXPECT_EQ(place("700MiB", 1e8), kPinned);
  EXPECT_EQ(place("600MiB", 1e8), kHost);
  EXPECT_TRUE(refuses([&] { check_pinned_memory(plan_within("600MiB", "pinned")); },
                      {"powers of two", "runtime.memory: host"}));
}

TEST(Gpus, ARunOutOfMemoryFailsWithAdviceAndTheSweepGoesOn) {
  // There is no room for the data, for all the devices' models, or for one model.
  for (const char* too_large :
       {"sweep={data.examples: [1000000, 1200]}", "sweep={devices.count: [100, 4], model: [2nn]}",
        "sweep={model.layers: [[{dense: 100000}, relu, {dense: 9}, relu], [{dense: 9}, relu]]}"}) {
    Results results;
    cost_of({"strategy=gossip", "runtime.memory=device", too_large}, 8 * kMiB, &results);
    const Table summary = results.table("summary");
    EXPECT_EQ(summary.cells("status"), (std::vector<std::string>{"failed", "ok"})) << too_large;
    EXPECT_TRUE(says(summary.cells("error").front(),
                     {"out of memory", "runtime.memory=pinned", "--resume"}));
  }
}

TEST(Gpus, AModelThatCannotBeFetchedFailsOnlyItsRun) {
  Results results;
  cost_of({"model.layers=[{dense: 2000}, relu]", "runtime.memory=pinned",
           "strategy.aggregator=median", "sweep.devices.count=[100, 4]"},
          8 * kMiB, &results);
  EXPECT_EQ(results.table("summary").cells("status"), (std::vector<std::string>{"failed", "ok"}));
}

TEST(Gpus, PassesFollowTheFreeMemory) {
  const Assignments many{"model=lenet", "data.features=[1, 28, 28]", "devices={count: 64}",
                         "stop.rounds=1"};
  double fewer_steps = 1;
  for (const std::int64_t capacity : {100 * kMiB, 400 * kMiB, 4000 * kMiB}) {
    Results results;
    const StandIn cost = cost_of(many, capacity, &results);
    EXPECT_EQ(results.table("summary").cell("error"), "");
    EXPECT_LT(cost.peak_bytes, capacity / 2);
    EXPECT_GT(results.profiled("steps_per_pass"), fewer_steps);
    fewer_steps = results.profiled("steps_per_pass");
  }
  EXPECT_EQ(fewer_steps, 64);
}

TEST(Gpus, EvaluationChunksFollowTheFreeMemory) {
  const auto launches = [](int test_examples, std::int64_t capacity) {
    Results results;
    const StandIn cost =
        cost_of({"model=resnet18", "data.features=[3, 16, 16]", "runtime.dtype=float32",
                 "strategy=local", "devices={count: 2, step_time: 1h}", "stop={time: 1s}",
                 "output.models=false", text("data.test_examples={}", test_examples)},
                capacity, &results);
    EXPECT_EQ(results.table("summary").cell("error"), "");
    return cost.launches;
  };
  const std::int64_t for_three = launches(3, 16'000 * kMiB);
  EXPECT_EQ(launches(90, 16'000 * kMiB), for_three);
  EXPECT_GT(launches(90, 600 * kMiB), for_three);
}

}  // namespace
}  // namespace starling::gpu_test
