#include "sim/dataflow/dataflow.h"
#include "sim/dataflow/distributed/placement/op_window.h"
#include "sim/dataflow/distributed/placement/ownership.h"
#include "sim/dataflow/distributed/split_executor.h"
#include "sim/dataflow/executors/resuming_executor.h"
#include "tests/support/assertions.h"
#include "tests/support/mixing_backend.h"

namespace starling::split_test {
namespace {

constexpr std::int64_t kBytes = MixingBackend::kValueBytes;
constexpr DeviceId kServer = 1000;

/// Ranks that are threads, each with a back end of its own.
class Ranks {
 public:
  Ranks(int count, int threads_each, int values_ahead) : transport(count), backends(count) {
    for (int rank = 0; rank < count; ++rank) {
      threads_.emplace_back([=, this] {
        work_for_leader(transport, rank, {&backends[rank], threads_each, values_ahead * kBytes});
      });
    }
  }
  ~Ranks() {
    for (int rank = 0; rank < transport.ranks(); ++rank)
      transport.send(rank, rank_protocol::plain(rank_protocol::Kind::kEnd));
  }
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  std::unique_ptr<Executor> executor(std::vector<DeviceId> clients, int block) {
    return make_split_executor(transport, leaders, control,
                               {{kServer, std::move(clients)},
                                [](const Op& op) { return op.origin.device == kServer ? 0.01 : 1; },
                                block * kBytes},
                               moves);
  }

  Transport transport;
  MixingBackend leaders;
  std::deque<MixingBackend> backends;
  RunControl control;
  Moves moves;

 private:
  std::vector<std::jthread> threads_;
};

/// A value, and what it must come to.
struct Known {
  Value value;
  std::uint64_t number = 0;
};

class Script {
 public:
  explicit Script(Executor* executor) : dataflow(executor, origin_) {}

  Known add(DeviceId device, const std::vector<Known>& inputs, Mix mix = {}) {
    origin_.device = device;
    mix.salt = ++salt_;
    Known made{.number = mix.salt};
    std::vector<Value> values;
    for (const Known& input : inputs) {
      values.push_back(input.value);
      made.number = subkey(made.number, static_cast<std::int64_t>(input.number));
    }
    made.value = dataflow.add(kMix, OpArguments::of(mix), values, {kBytes}).front();
    return made;
  }
  bool holds(const Known& known) {
    return *std::any_cast<MixingBackend::Number>(dataflow.read(known.value)) == known.number;
  }

  /// Returns whether all its values came out right.
  bool play_at_random(RandomKey seed) {
    Random random(seed);
    std::vector<Known> live(12, add(0, {}));
    bool all_hold = true;
    for (int step = 0; step < 600; ++step) {
      std::vector<Known> inputs;
      for (std::int64_t i = random.below(4); i > 0; --i) inputs.push_back(live[random.below(12)]);
      const auto device = static_cast<DeviceId>(random.below(12));
      live[device] = add(device == 0 ? kServer : device, inputs);
      if (random.below(10) == 0) dataflow.request({live[random.below(12)].value});
      if (random.below(100) == 0) all_hold = holds(live[random.below(12)]) && all_hold;
    }
    for (const Known& known : live) all_hold = holds(known) && all_hold;
    return all_hold;
  }

  Dataflow dataflow;

 private:
  Origin origin_;
  std::uint64_t salt_ = 0;
};

std::vector<DeviceId> devices_up_to(int count) {
  std::vector<DeviceId> devices;
  while (std::ssize(devices) < count) devices.push_back(static_cast<DeviceId>(devices.size()));
  return devices;
}

TEST(SplitExecutor, RandomGraphsGiveTheValuesOfPlainArithmetic) {
  for (int seed = 0; seed < 24; ++seed) {
    Ranks ranks(1 + (seed % 4), 1 + (seed % 3), seed % 5);
    const auto executor = ranks.executor(devices_up_to(seed % 12), 1 + (seed % 2));
    EXPECT_TRUE(Script(executor.get()).play_at_random(seed)) << "seed " << seed;
  }
}

/// It is always due, and keeps one of the snapshots.
class OneOfMany final : public SnapshotStore {
 public:
  explicit OneOfMany(int chosen) : left_(chosen) {}

  bool is_due() override { return true; }
  void save(const Cut& cut, const std::function<void(const Sink&)>& list_values) override {
    const auto values = std::make_shared<std::map<std::uint64_t, std::string>>();
    list_values([&](std::uint64_t id, std::string_view bytes) { (*values)[id] = bytes; });
    if (--left_ < 0) return;
    kept = {.cut = cut, .storage = values};
    for (const auto& [id, bytes] : *values) kept->values[id] = bytes;
  }

  std::optional<Snapshot> kept;

 private:
  int left_;
};

TEST(SplitExecutor, ASnapshotOfValuesOnTheirWayServesAnyNumberOfRanks) {
  for (int seed = 0; seed < 12; ++seed) {
    OneOfMany store(1 + (7 * seed));
    for (const int count : {2 + (seed % 3), 1 + (seed % 4)}) {
      Ranks ranks(count, 1 + (seed % 2), seed % 4);
      const auto executor = make_resuming_executor(ranks.executor(devices_up_to(seed), 2),
                                                   ranks.leaders, ranks.control, store, store.kept);
      EXPECT_TRUE(Script(executor.get()).play_at_random(seed)) << "seed " << seed;
      executor->confirm_replay();
      ASSERT_TRUE(store.kept);
    }
  }
}

TEST(SplitExecutor, AnInterruptionThatMeetsTheFinalStateStillSavesACheckpoint) {
  for (const std::int64_t most_bytes : {std::int64_t{0}, 100 * kBytes}) {
    Ranks ranks(2, 1, 1);
    OneOfMany checkpoint(1000);
    OneOfMany final_state(1);
    const auto executor = make_resuming_executor(ranks.executor({}, 2), ranks.leaders,
                                                 ranks.control, checkpoint, std::nullopt);
    Script script(executor.get());
    const Known model = script.add(0, {});
    EXPECT_TRUE(script.holds(model));
    checkpoint.kept.reset();
    ranks.control.interrupt = true;
    EXPECT_THROW(executor->save_to(final_state, most_bytes), Interrupted);
    EXPECT_TRUE(checkpoint.kept);
    EXPECT_EQ(final_state.kept.has_value(), most_bytes > 0);
  }
}

/// As a synchronous server does it: all clients train, and then their models are added in turn.
Known federated_rounds(Script& script, int clients, int rounds) {
  Known model = script.add(kServer, {});
  for (int round = 0; round < rounds; ++round) {
    std::vector<Known> trained;
    for (const DeviceId client : Random(round).sample(kServer, clients))
      trained.push_back(script.add(client, {model}));
    model = trained.back();
    for (trained.pop_back(); !trained.empty(); trained.pop_back())
      model = script.add(kServer, {model, trained.back()});
  }
  return model;
}

TEST(SplitExecutor, ARoundMovesTheModelAndTheSumButNoClientsModel) {
  Ranks ranks(3, 1, 25);
  const auto executor = ranks.executor(devices_up_to(kServer), 21);
  Script script(executor.get());
  EXPECT_TRUE(script.holds(federated_rounds(script, 60, 5)));
  // In each round the model goes to two ranks, and the sum passes two borders.
  EXPECT_EQ(ranks.moves.values, 5 * 4);
  for (const MixingBackend& backend : ranks.backends) EXPECT_NEAR(backend.ops, 5 * 40, 6);
}

TEST(SplitExecutor, ALargeRoundIsNeverInMemoryAllAtOnce) {
  Ranks ranks(2, 1, 12);
  const auto executor = ranks.executor(devices_up_to(kServer), 10);
  Script script(executor.get());
  EXPECT_TRUE(script.holds(federated_rounds(script, 900, 1)));
  EXPECT_LE(ranks.moves.values, 900 / 9);
  // What it computes ahead, what it receives ahead, and the oldest op's three values.
  for (const MixingBackend& backend : ranks.backends) EXPECT_LE(backend.most_alive, 12 + 6 + 3);
}

TEST(Holdings, ASharedMeanGoesToTheRankThatHoldsLess) {
  OpWindow window{.values = {{.bytes = kBytes, .rank = 0},
                             {.bytes = kBytes, .rank = 1},
                             {.bytes = 2 * kBytes, .rank = 0},
                             {.bytes = kBytes, .maker = 0, .handles = 2}},
                  .ops = {{.device = 0, .inputs = {0, 1}, .first_output = 3, .end_of_outputs = 4},
                          {.device = 2, .inputs = {2}, .first_output = 4, .end_of_outputs = 4}}};
  const Placement placement{.rank_of = {kLeader, 0}};
  Holdings holdings(window, 3);
  EXPECT_EQ(holdings.rank_for(0, 0, placement), 1);
  holdings.note_placed(1, placement);  // It is the last reader of the large value.
  EXPECT_EQ(holdings.rank_for(0, 0, placement), 0);
  window.values[3].handles = 1;
  EXPECT_EQ(Holdings(window, 3).rank_for(0, 0, placement), 0);
}

TEST(SplitExecutor, NeighboursOnARingShareARank) {
  constexpr int kDevices = 60;
  constexpr int kRounds = 10;
  Ranks ranks(3, 1, 8);
  const auto executor = ranks.executor({}, 1);
  Script script(executor.get());
  std::vector<Known> models;
  // The devices' numbers say nothing about their places on the ring.
  const auto device_at = [](int place) { return place * 17 % kDevices; };
  for (int place = 0; place < kDevices; ++place) models.push_back(script.add(device_at(place), {}));
  for (int round = 0; round < kRounds; ++round) {
    std::vector<Known> next;
    for (int place = 0; place < kDevices; ++place) {
      next.push_back(script.add(device_at(place), {models[place], models[(place + 1) % kDevices],
                                                   models[(place + kDevices - 1) % kDevices]}));
    }
    models = std::move(next);
  }
  std::vector<Value> last;
  for (const Known& model : models) last.push_back(model.value);
  script.dataflow.request(last);
  for (const Known& model : models) EXPECT_TRUE(script.holds(model));
  // Two models cross each border in a round. Devices placed by chance would move about 67.
  EXPECT_LE(ranks.moves.values, kRounds * 2 * 4);
  for (const MixingBackend& backend : ranks.backends)
    EXPECT_NEAR(backend.ops, (kRounds + 1) * kDevices / 3.0, kRounds + 1);
}

TEST(SplitExecutor, WhatOneDeviceWorksOutForAnotherStaysWithThatOne) {
  Ranks ranks(2, 1, 8);
  const auto executor = ranks.executor({}, 1);
  Script script(executor.get());
  std::vector<Known> models;
  for (DeviceId learner = 0; learner < 4; ++learner)
    models.push_back(script.add(learner, {script.add(learner, {})}));
  for (int step = 0; step < 120; ++step) {
    const DeviceId learner = step % 4;
    const Known gradient = script.add((learner + 1 + (step % 3)) % 4, {models[learner]});
    models[learner] = script.add(learner, {models[learner], gradient});
  }
  script.dataflow.request({models[0].value, models[1].value, models[2].value, models[3].value});
  for (const Known& model : models) EXPECT_TRUE(script.holds(model));
  EXPECT_EQ(ranks.moves.values, 0);
  EXPECT_EQ(ranks.backends[0].ops, ranks.backends[1].ops);
}

TEST(SplitExecutor, TheEarliestFailureCrossesRanks) {
  Ranks ranks(2, 1, 8);
  const auto executor = ranks.executor({}, 1);
  Script script(executor.get());
  const Known start = script.add(0, {});
  const Known slow = script.add(1, {start}, {.fails = true, .sleep_ms = 50});
  const Known quick = script.add(2, {start}, {.fails = true});
  EXPECT_TRUE(throws([&] { script.holds(script.add(kServer, {slow, quick})); }, {"op 2"}));
  EXPECT_GT(ranks.moves.values, 0);
}

TEST(SplitExecutor, ALostRankEndsAWait) {
  struct Bereaved final : Transport {
    Bereaved() : Transport(3) {}
    std::optional<int> lost_rank() const override { return 2; }
  } transport;
  MixingBackend backend;
  RunControl control;
  Moves moves;
  const auto executor = make_split_executor(transport, backend, control,
                                            {.seconds_of = [](const Op&) { return 1; }}, moves);
  Script script(executor.get());
  EXPECT_TRUE(throws([&] { script.holds(script.add(0, {})); }, {"rank 2 is lost", "--resume"}));
}

TEST(Waves, RanksTrainAtTheSameTimeAndEachInOneWindow) {
  // The server's model, four clients, and three sums.
  OpWindow window;
  const auto add = [&](DeviceId device, std::initializer_list<int> inputs) {
    const auto place = static_cast<int>(window.ops.size());
    window.ops.push_back({device, device == kServer ? 0.01 : 1, false, inputs, place, place + 1});
    window.values.push_back({kBytes, place});
  };
  add(kServer, {});
  for (DeviceId client = 0; client < 4; ++client) add(client, {0});
  add(kServer, {1, 2});
  add(kServer, {5, 3});
  add(kServer, {6, 4});
  Placement placement = Placer(2, {kServer, devices_up_to(4)}, 100 * kBytes).place(window);
  arrange_in_windows(window, 2, 100 * kBytes, placement);
  EXPECT_EQ(placement.rank_of, (std::vector{0, 0, 0, 1, 1, 0, 1, 1}));
  EXPECT_EQ(placement.batch_of, (std::vector{0, 1, 1, 2, 2, 1, 3, 3}));
}

TEST(Waves, AnObservationFollowsTheClientsOpThatItReads) {
  OpWindow window;
  const auto add = [&](DeviceId device, std::initializer_list<int> inputs, bool observes = false) {
    const auto place = static_cast<int>(window.ops.size());
    window.ops.push_back({device, 1, observes, inputs, place, place + 1});
    window.values.push_back({kBytes, place});
  };
  add(kServer, {});
  for (DeviceId client = 0; client < 4; ++client) add(client, {0});
  add(3, {4}, /*observes=*/true);
  add(kServer, {1, 2});
  add(kServer, {6, 3});
  add(kServer, {7, 4});
  Placement placement = Placer(2, {kServer, devices_up_to(4)}, kBytes).place(window);
  arrange_in_windows(window, 2, kBytes, placement);
  EXPECT_LT(std::ranges::find(placement.order, 4), std::ranges::find(placement.order, 5));
}

}  // namespace
}  // namespace starling::split_test
