#include "devices/testing/fake_host.h"

#include <numeric>

#include "devices/api.h"
#include "tests/support/assertions.h"
#include "tests/support/worlds/extensions.h"

// Each device here is alone. It starts at 0, 0, 0, and a step takes it half way to 1, 2, 3.
namespace starling::fake_host_test {
namespace {

using Numbers = FakeHost::Numbers;

class Alone : public testing::Test {
 protected:
  Message result(double examples, const Numbers& change) {
    return host_.message(TrainingResult{.examples = examples, .change = {host_.weights(change)}});
  }
  /// The change that a client uploads when it is sent `model`.
  Numbers change_of(Device& client, const Numbers& model) {
    const Message request = host_.message(TrainingRequest{.model = host_.weights(model)});
    std::optional<Message> upload = host_.run(client.serve(host_.contact_of(client), request));
    upload.value().decode_parts();
    return host_.numbers(upload->part());
  }

  Catalog catalog_ = extended_catalog();
  StrategyRegistry& strategies_ = catalog_.strategies;
  FakeHost host_;
};

TEST_F(Alone, GossipStepsAndKeepsTheMean) {
  host_.answer = [&](DeviceId, const Message&) {
    return host_.message(ModelOffer{host_.weights({4.5, 0, -1.5})});
  };
  const auto device = host_.make_device(strategies_, "gossip");
  host_.run(device->on_contact(host_.contact_of(*device)));
  EXPECT_EQ(host_.numbers(host_.sent.at(0).message.part()), (Numbers{0.5, 1, 1.5}));
  EXPECT_EQ(host_.numbers(device->model()), (Numbers{2.5, 0.5, 0}));
  EXPECT_EQ(host_.now(), kSecond);
}

TEST_F(Alone, GossipDeclinesAContactThatIsTooShortForAStep) {
  const auto device = host_.make_device(strategies_, "gossip");
  host_.run(device->on_contact(host_.contact_of(*device, kSecond - 1)));
  EXPECT_TRUE(host_.sent.empty());
  EXPECT_EQ(device->tally().choices.at({"declined", "time"}), 1);
}

TEST_F(Alone, FedProxIsPulledBackOnItsSecondStep) {
  host_.train.epochs = 2;
  EXPECT_EQ(change_of(*host_.make_device(strategies_, "fedavg"), {5, 2, 3}), (Numbers{-3, 0, 0}));
  const auto proximal = host_.make_device(strategies_, "fedprox", {{"mu", "0.5"}});
  EXPECT_EQ(change_of(*proximal, {5, 2, 3}), (Numbers{-2.5, 0, 0}));
}

TEST_F(Alone, FedAvgWeighsChangesByExamples) {
  host_.peers = {1, 2, 3};
  host_.answer = [&](DeviceId client, const Message&) -> std::optional<Message> {
    if (client == 3) return std::nullopt;
    return client == 1 ? result(1, {4, 0, 0}) : result(3, {0, 4, 8});
  };
  const auto server = host_.make_server(strategies_, "fedavg");
  host_.run_rounds(*server, 2);
  EXPECT_EQ(host_.numbers(server->model()), (Numbers{2, 6, 12}));
  EXPECT_EQ(host_.sent.size(), 6);
}

TEST_F(Alone, AdPsgdAveragesAndThenAppliesItsOlderGradient) {
  host_.answer = [&](DeviceId, const Message&) {
    return host_.message(ModelAnswer{host_.weights({8, 8, 8})});
  };
  const auto device = host_.make_device(strategies_, "ad-psgd");
  host_.run_rounds(*device, 1);
  EXPECT_EQ(host_.numbers(device->model()), (Numbers{4.5, 5, 5.5}));
}

TEST_F(Alone, APrivateLayerIsKeptBetweenRoundsAndNeverSent) {
  const auto client = host_.make_device(strategies_, "private-head");
  EXPECT_EQ(change_of(*client, {3, 0, 0}), (Numbers{-1, 1, 0}));
  EXPECT_EQ(host_.numbers(client->model()), (Numbers{2, 1, 1.5}));
}

TEST_F(Alone, AClientLogsItsDrift) {
  change_of(*host_.make_device(strategies_, "drift"), {5, 2, 1});
  ASSERT_EQ(host_.metrics.size(), 1);
  EXPECT_EQ(host_.metrics[0].name, "squared_drift");
  EXPECT_EQ(host_.metrics[0].value, 5);
  EXPECT_EQ(host_.metrics[0].time, kSecond);
}

TEST_F(Alone, MeasuringALossTakesTheTimeOfAForwardPass) {
  const auto device = host_.make_device(strategies_, "passive");
  const Message question = host_.message(LossRequest{host_.weights({1, 0, 1})});
  const auto answer = host_.run(device->serve(host_.contact_of(*device), question));
  EXPECT_EQ(device->read_number(answer.value().expect<LossReport>().loss), 4);
  EXPECT_EQ(host_.now(), kSecond / 2);
  EXPECT_EQ(device->tally().flops, 1);
}

TEST_F(Alone, StagesRunInTheOrderOfTheirPlaces) {
  const auto stage = [](DeliveryStage::Place place, const StageAction& action) {
    return DeliveryStage{.place = place, .make = [action](const Settings&) { return action; }};
  };
  host_.stages.push_back(stage(DeliveryStage::Place::kMask, [&](Departure& leaving) {
    leaving.part.numbers = leaving.part.numbers + host_.weights({1, 1, 1});
  }));
  host_.stages.push_back(stage(DeliveryStage::Place::kClip, [](Departure& leaving) {
    leaving.part.numbers = 2 * leaving.part.numbers;
  }));
  EXPECT_EQ(change_of(*host_.make_device(strategies_, "fedavg"), {0, 0, 0}), (Numbers{2, 3, 4}));
}

TEST_F(Alone, ASelectorMayChooseOnlyItsServersClients) {
  struct Stranger final : ClientSelector {
    using ClientSelector::ClientSelector;
    Task<std::vector<DeviceId>> choose(int count) override {
      co_return std::vector<DeviceId>(count, 7);
    }
  };
  Strategy strategy = synchronous_strategy();
  strategy.make_selector = select_by<Stranger>();
  strategies_.add({.name = "stranger", .parameters = SynchronousServer::parameters()}, strategy);
  const auto server = host_.make_server(strategies_, "stranger");
  EXPECT_TRUE(throws([&] { host_.run_rounds(*server, 1); }, {"chose 7, which is not its client"}));
}

TEST_F(Alone, APoolDrawsEvenlyFromTheFewClientsThatAreNotBusy) {
  host_.peers.resize(20'000);
  std::iota(host_.peers.begin(), host_.peers.end(), 1);
  const auto server = host_.make_server(strategies_, "fedavg");
  ClientPool& pool = server->pool();
  for (const DeviceId client : host_.peers) {
    if (client % 5000 != 0) pool.ask(client, host_.message(ExamplesRequest{}));
  }
  std::map<DeviceId, int> times_drawn;
  for (int draw = 0; draw < 400; ++draw) {
    const std::vector<DeviceId> two = host_.run(pool.draw(2));
    ASSERT_EQ(std::set(two.begin(), two.end()).size(), 2);
    for (const DeviceId client : two) ++times_drawn[client];
  }
  for (const DeviceId client : {5000, 10'000, 15'000, 20'000})
    EXPECT_NEAR(times_drawn[client], 200, 40) << "which is four deviations";
  EXPECT_EQ(host_.run(pool.draw(9)).size(), 4);
}

struct Letter {
  static constexpr std::string_view kName = "letter";
  struct Stamp {
    bool is_urgent = false;
    std::int64_t number = 0;
  };
  Stamp stamp;
  std::vector<double> scores;
  Weights model;
  std::optional<ModelChange> change;
  double last = 0;
};

TEST_F(Alone, AMessageComesBackByNameAndItsLengthFollowsFromItsMembers) {
  const auto device = host_.make_device(strategies_, "passive");
  Letter letter{{true, -5}, {0.5, 0.25}, host_.weights({1, 2, 3}), {{host_.weights({4, 5, 6})}}, 9};
  const Message message = device->pack(letter);
  EXPECT_EQ(name_of(message.kind), "letter");
  EXPECT_EQ(message.packet().bytes, 12 + (5 * 8) + (2 * (12 + (3 * 8))));
  EXPECT_EQ(device->outline_of(letter).packet().bytes, message.packet().bytes);

  const auto read = message.expect<Letter>();
  EXPECT_TRUE(read.stamp.is_urgent);
  EXPECT_EQ(read.stamp.number, -5);
  EXPECT_EQ(read.scores, (Numbers{0.5, 0.25}));
  EXPECT_EQ(host_.numbers(read.model), (Numbers{1, 2, 3}));
  EXPECT_EQ(host_.numbers(read.change.value().numbers), (Numbers{4, 5, 6}));
  EXPECT_EQ(read.last, 9);

  letter.scores.clear();
  letter.change.reset();
  const auto shorter = device->pack(letter).expect<Letter>();
  EXPECT_TRUE(shorter.scores.empty() && !shorter.change && shorter.last == 9);
}

TEST_F(Alone, AMessageIsNeverMisread) {
  const auto device = host_.make_device(strategies_, "passive");
  const Message offer = device->pack(ModelOffer{device->model()});
  EXPECT_FALSE(offer.as<Letter>());
  EXPECT_TRUE(throws([&] { offer.expect<Letter>(); }, {"expected a letter", "got a swap_offer"}));
  const Letter huge{.stamp = {.number = (std::int64_t{1} << 53U) + 1}, .model = device->model()};
  EXPECT_TRUE(throws([&] { device->pack(huge); }, {"9007199254740993 would be rounded"}));
}

/// What a strategy that derives from `Base` may write.
template <class Base>
struct Calls : Base {
  template <class Own = Calls>
  static constexpr bool kCanBroadcast = requires(Own& own) { own.broadcast(Message()); };
  template <class Own = Calls>
  static constexpr bool kHasPool = requires(Own& own) { own.pool(); };
};
template <class Where>
concept CanSend = requires(Where where) { where.send(1, Message()); };
template <class Where>
concept CanAsk = requires(Where where) { where.template ask<ModelAnswer>(1, ModelOffer{}); };

static_assert(Calls<Device>::kCanBroadcast<> && !Calls<RoundDevice>::kCanBroadcast<> &&
              !Calls<FreeDevice>::kCanBroadcast<>);
static_assert(Calls<Server>::kHasPool<> && !Calls<Device>::kHasPool<>);
static_assert(CanSend<Round> && !CanSend<Neighbourhood> && !CanSend<Contact>);
static_assert(CanAsk<Neighbourhood> && !CanAsk<Round>);

}  // namespace
}  // namespace starling::fake_host_test
