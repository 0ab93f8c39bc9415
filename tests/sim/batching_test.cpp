#include <atomic>
#include <deque>
#include <thread>

#include "sim/base/random.h"
#include "sim/dataflow/dataflow.h"
#include "sim/dataflow/executors/batch_plan.h"
#include "tests/support/assertions.h"
#include "tests/support/mixing_backend.h"

namespace starling::batching_test {
namespace {

using Batches = std::vector<PlannedBatch>;

PlannedOp training(std::int64_t length, std::vector<std::size_t> parents = {}, int width = 0,
                   std::size_t most = 100) {
  return {kMix,
          2,
          {OpArguments::of(width), most, Batching::Priority::kTraining, length},
          std::move(parents)};
}

PlannedOp light(std::vector<std::size_t> parents = {}) {
  return {kSharedMix, 2, {{}, 100}, std::move(parents)};
}

TEST(BatchPlan, SortsByLengthAndStopsAtHalfPadding) {
  const std::vector ops{training(2), training(100), training(1), training(60), training(3)};
  EXPECT_EQ(plan_batches(ops), (Batches{{1, 3, 4}, {0, 2}}));
}

TEST(BatchPlan, HoldsAsManyAsFitBesideTheLongest) {
  const std::vector ops{training(9, {}, 0, 2), training(8, {}, 0, 3), training(8, {}, 0, 3),
                        training(8, {}, 0, 3), training(8, {}, 0, 3)};
  EXPECT_EQ(plan_batches(ops), (Batches{{0, 1}, {2, 3, 4}}));
}

TEST(BatchPlan, TrainingWaitsForLightOpsAtAnyDepth) {
  const std::vector ops{training(1), light(), light({1}), training(1, {2})};
  EXPECT_EQ(plan_batches(ops), (Batches{{1}, {2}, {0, 3}}));
}

TEST(BatchPlan, AWidthWaitsForTheLongestChainToReachIt) {
  const std::vector ops{training(1, {}, 1), training(1, {}, 2), training(1, {1}, 1)};
  EXPECT_EQ(plan_batches(ops), (Batches{{1}, {0, 2}}));
}

/// Hashes its inputs, and writes down each batch.
class Hashing final : public Batching {
 public:
  explicit Hashing(std::vector<std::vector<std::uint64_t>>& log) : log_(&log) {}

  Kind kind_of(const Op& /*op*/) const override { return {{}, 50, Priority::kTraining}; }
  std::vector<std::vector<std::any>> run_together(std::span<OpCall> calls) override {
    std::vector<std::vector<std::any>> outputs;
    log_->emplace_back();
    for (const OpCall& call : calls) {
      auto hash = call.arguments->as<std::uint64_t>();
      log_->back().push_back(hash);
      for (const OpCall::Input& input : call.inputs)
        hash = subkey(hash, static_cast<std::int64_t>(std::any_cast<std::uint64_t>(input.data)));
      outputs.push_back({hash});
    }
    return outputs;
  }
  void fetch(std::any& /*value*/) override {}
  void park(std::any& /*value*/) override {}
  std::map<std::uint64_t, std::string> settle() override { return {}; }

 private:
  std::vector<std::vector<std::uint64_t>>* log_;
};

/// Builds a random graph in its seat, and checks each value that it reads.
void play_random_graph(Lockstep::Seat& seat, Batching& backend, RandomKey seed, int ops) {
  RunControl control;
  const Origin origin;
  const auto executor = make_batching_executor(backend, control, seat, 40);
  Dataflow dataflow(executor.get(), origin);
  Random random(seed);
  std::vector<std::pair<Value, std::uint64_t>> live(
      8, {dataflow.add(kMix, OpArguments::of(seed), {}, {1}).front(), seed});
  for (int op = 0; op < ops; ++op) {
    const std::uint64_t salt = random.bits();
    const auto [input, number] = live[random.below(8)];
    auto& [value, expected] = live[random.below(8)];
    value = dataflow.add(kMix, OpArguments::of(salt), {input}, {1}).front();
    expected = subkey(salt, static_cast<std::int64_t>(number));
    dataflow.request({value});
    if (random.below(100) == 0) {
      ASSERT_EQ(std::any_cast<std::uint64_t>(dataflow.read(value)), expected);
    }
  }
  for (const auto& [value, expected] : live)
    EXPECT_EQ(std::any_cast<std::uint64_t>(dataflow.read(value)), expected);
}

TEST(BatchingExecutor, WaitsForMoreOpsButNotThroughALongChainOfTraining) {
  std::vector<std::vector<std::uint64_t>> log;
  Hashing backend(log);
  Lockstep lockstep(1);
  Lockstep::Seat seat(lockstep, 0);
  RunControl control;
  const Origin origin;
  const auto executor = make_batching_executor(backend, control, seat, 1 << 30);
  Dataflow dataflow(executor.get(), origin);
  std::vector<Value> chain;
  const auto extend = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      chain = dataflow.add(kMix, OpArguments::of(std::uint64_t{0}), chain, {1});
      dataflow.request(chain);
    }
  };
  extend(100);
  EXPECT_EQ(log.size(), 0);
  extend(200);
  EXPECT_EQ(log.size(), 256);
  dataflow.wait(chain);
  EXPECT_EQ(log.size(), 300);
}

TEST(Lockstep, BatchesDoNotDependOnWhichRunIsFaster) {
  const auto batches_if_slow = [](std::size_t slow) {
    std::vector<std::vector<std::uint64_t>> log;
    Lockstep lockstep(3);
    std::vector<std::jthread> runs;
    for (std::size_t run = 0; run < 3; ++run) {
      runs.emplace_back([&, run] {
        Lockstep::Seat seat(lockstep, run);
        Hashing backend(log);
        if (run == slow) std::this_thread::sleep_for(std::chrono::milliseconds(20));
        play_random_graph(seat, backend, run, 300 * static_cast<int>(run + 1));
        seat.finish();
      });
    }
    runs.clear();
    return log;
  };
  const auto expected = batches_if_slow(0);
  EXPECT_EQ(expected.front(), (std::vector<std::uint64_t>{0, 1, 2}));
  EXPECT_EQ(batches_if_slow(1), expected);
  EXPECT_EQ(batches_if_slow(2), expected);
}

TEST(Lockstep, ARunThatLeavesUnfinishedHasTheOthersSaveAndStop) {
  Lockstep lockstep(2);
  Lockstep::Seat staying(lockstep, 0);
  std::jthread([&] { const Lockstep::Seat leaving(lockstep, 1); }).join();
  int saves = 0;
  EXPECT_THROW(staying.take({.save_checkpoint = [&] { ++saves; }}), Interrupted);
  EXPECT_EQ(saves, 1);
}

TEST(Lockstep, AFinishedRunWaitsForTheOthersToSave) {
  std::vector<std::vector<std::uint64_t>> log;
  Hashing backend(log);
  Lockstep lockstep(2);
  Lockstep::Seat staying(lockstep, 0);
  std::atomic<bool> has_saved = false;
  std::jthread finishing([&] {
    Lockstep::Seat(lockstep, 1).finish();
    EXPECT_TRUE(has_saved);
  });
  staying.take({.window = {&backend, {}}});
  staying.take({.window = {&backend, {}}, .wants_checkpoint = true, .save_checkpoint = [&] {
                  has_saved = true;
                }});
  finishing.join();
}

}  // namespace
}  // namespace starling::batching_test
