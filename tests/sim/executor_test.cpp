#include <atomic>
#include <barrier>
#include <thread>

#include "sim/dataflow/dataflow.h"
#include "tests/support/assertions.h"
#include "tests/support/mixing_backend.h"

namespace starling::executor_test {
namespace {

/// The parameter is the number of threads; 0 is the serial executor.
class Executors : public testing::TestWithParam<int> {
 protected:
  static constexpr std::int64_t kValueBytes = MixingBackend::kValueBytes;
  static constexpr int kValuesAhead = 8;

  Value add(const Mix& mix, const std::vector<Value>& inputs = {}) {
    return dataflow_.add(kSharedMix, OpArguments::of(mix), inputs, {kValueBytes}).front();
  }
  std::uint64_t read(const Value& value) {
    return *std::any_cast<MixingBackend::Number>(dataflow_.read(value));
  }

  MixingBackend backend_;
  RunControl control_;
  Origin origin_;
  std::unique_ptr<Executor> executor_ =
      GetParam() == 0
          ? make_serial_executor(backend_, control_)
          : make_pool_executor(backend_, control_, GetParam(), kValuesAhead* kValueBytes);
  Dataflow dataflow_{executor_.get(), origin_};
};

TEST_P(Executors, RandomGraphsGiveTheValuesOfPlainArithmetic) {
  for (RandomKey seed = 0; seed < 20; ++seed) {
    Random random(seed);
    std::vector<std::pair<Value, std::uint64_t>> live(8, {add({1}), 1});
    for (int step = 0; step < 1000; ++step) {
      const std::uint64_t salt = random.bits();
      std::uint64_t expected = salt;
      std::vector<Value> inputs;
      for (std::int64_t i = random.below(4); i > 0; --i) {
        const auto& [value, number] = live[random.below(8)];
        inputs.push_back(value);
        expected = subkey(expected, static_cast<std::int64_t>(number));
      }
      live[random.below(8)] = {add({salt}, inputs), expected};
      if (random.below(10) == 0) dataflow_.request({live[random.below(8)].first});
    }
    for (const auto& [value, number] : live) ASSERT_EQ(read(value), number) << "seed " << seed;
  }
}

TEST_P(Executors, AValueThatNobodyReadsIsNotComputed) {
  const Value first = add({1});
  const Value unread = add({2}, {first});
  read(add({3}, {first}));
  EXPECT_EQ(backend_.ops, 2);
}

TEST_P(Executors, OnlyTheLastReaderWorksInPlace) {
  const Value kept = add({1});
  Value chain = kept;
  for (int i = 0; i < 100; ++i) chain = add({2}, {chain});
  read(chain);
  EXPECT_EQ(read(kept), 1);
  EXPECT_EQ(backend_.allocations, 2);
}

TEST_P(Executors, TwoEqualSumsAreComputedOnce) {
  const Value a = add({1});
  const Value b = add({2});
  const std::vector<Value> sums{add({3}, {a, b}), add({3}, {a, b}), add({4}, {a, b}),
                                add({4}, {a, a})};
  // The first reader of a shared sum must not overwrite it.
  const std::uint64_t shared = subkey(subkey(3, 1), 2);
  EXPECT_EQ(read(add({5}, {sums[0]})), subkey(5, static_cast<std::int64_t>(shared)));
  EXPECT_EQ(read(sums[1]), shared);
  EXPECT_EQ(read(sums[2]), subkey(subkey(4, 1), 2));
  EXPECT_EQ(read(sums[3]), subkey(subkey(4, 1), 1));
  EXPECT_EQ(backend_.ops, 6);
}

TEST_P(Executors, WorkingAheadOfASlowOpStaysWithinTheBudget) {
  Value sum = add({.sleep_ms = 100});
  for (std::uint64_t i = 0; i < 500; ++i) sum = add({0}, {sum, add({i})});
  read(sum);
  EXPECT_LE(backend_.most_alive, kValuesAhead + 3);
}

TEST_P(Executors, AChainLongerThanTheWindowIsComputed) {
  Value chain = add({1});
  std::uint64_t expected = 1;
  for (std::size_t i = 0; i < Dataflow::kWindow + (3 * Dataflow::kShortWindow); ++i) {
    chain = add({2}, {chain});
    expected = subkey(2, static_cast<std::int64_t>(expected));
  }
  EXPECT_EQ(read(chain), expected);
}

TEST_P(Executors, TheEarliestFailureIsReportedAndNotTheFirstNoticed) {
  origin_ = {.device = 5, .time = 10};
  const Value slow = add({.salt = 1, .fails = true, .sleep_ms = 50});
  origin_ = {.device = 6, .time = 20};
  const Value quick = add({.salt = 2, .fails = true});
  try {
    read(add({}, {quick, slow}));
    FAIL() << "the failures were lost";
  } catch (const RunError& error) {
    EXPECT_STREQ(error.what(), "op 1");
    EXPECT_EQ(error.origin().device, 5);
    EXPECT_TRUE(error.diverged());
  }
}

TEST_P(Executors, AnInterruptEndsAWait) {
  control_.interrupt = true;
  EXPECT_THROW(read(add({})), Interrupted);
}

INSTANTIATE_TEST_SUITE_P(Threads, Executors, testing::Values(0, 2, 7));

TEST(Dataflow, AnUnreadOpRunsEarlyOnlyIfThatFreesMemory) {
  for (const bool keeps_an_input : {false, true}) {
    const MixingBackend backend;
    RunControl control;
    const Origin origin;
    const auto executor = make_serial_executor(backend, control);
    Dataflow dataflow(executor.get(), origin);
    const auto large = [&](std::uint64_t salt, const std::vector<Value>& inputs) {
      return dataflow.add(kSharedMix, OpArguments::of(Mix{salt}), inputs, {1 << 20}).front();
    };
    Value meant = large(1, {});
    Value arrived = large(2, {meant});
    const Value error = large(3, {meant, arrived});
    const Value sum = large(4, {arrived});
    arrived = {};
    if (!keeps_an_input) meant = {};
    dataflow.wait({sum});
    EXPECT_EQ(dataflow.is_ready(error), !keeps_an_input);
    EXPECT_EQ(*std::any_cast<MixingBackend::Number>(dataflow.read(error)),
              subkey(subkey(3, 1), static_cast<std::int64_t>(subkey(2, 1))));
  }
}

TEST(PoolExecutor, RunsIndependentOpsAtOnce) {
  struct Rendezvous final : Backend {
    std::vector<std::any> run(OpCall& /*call*/) const override {
      all_three.arrive_and_wait();
      return {std::this_thread::get_id()};
    }
    mutable std::barrier<> all_three{3};
  } const backend;
  RunControl control;
  const Origin origin;
  const auto executor = make_pool_executor(backend, control, 3, 1000);
  Dataflow dataflow(executor.get(), origin);
  std::vector<Value> values(3);
  for (Value& value : values) value = dataflow.add(kSharedMix, {}, {}, {1}).front();
  dataflow.wait(values);
  EXPECT_NE(std::any_cast<std::thread::id>(dataflow.read(values[0])),
            std::any_cast<std::thread::id>(dataflow.read(values[1])));
}

}  // namespace
}  // namespace starling::executor_test
