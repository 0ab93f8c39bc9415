#include "devices/decentralized/round_learner.h"
#include "devices/federated/fedavg.h"
#include "tests/support/assertions.h"
#include "tests/support/script.h"

// Strategies written against the headers of 0.1.0 give what their built-in twins give.
namespace starling::released_api_test {
namespace {

class ProximalClient final : public Client {
 public:
  using Client::Client;

 private:
  Tweaks tweaks(const Assignment& assignment) override {
    return {.extra_l2 = 0.5, .correction = {.offset = -0.5 * assignment.model()}};
  }
};

class OwnLoop final : public Server {
 public:
  using Server::Server;

  Task<> run() override {
    while (true) {
      const std::vector<DeviceId> chosen = co_await draw_clients(client_count());
      const Message request = Assignment::message(round(), kNever, {packed(model_)});
      for (const DeviceId client : chosen) ask(client, request);
      Aggregator changes;
      while (open_requests() > 0) {
        const Reply reply = (co_await next_reply()).value();
        const Update update{reply.from, reply.message.value()};
        changes.add(update.change(), static_cast<double>(profile_of(reply.from).examples()));
      }
      hang_up();
      model_ = model_ + changes.take().value();
      co_await finish_round();
    }
  }
};

class Mixer final : public RoundLearner {
 public:
  using RoundLearner::RoundLearner;

 private:
  void share() override { send_to_all(packed(model_)); }
  void mix(const Received& received) override {
    Aggregator mixture;
    for (const auto& [from, message] : received)
      mixture.add(message.part(), metropolis_weight(message));
    mixture.add(model_, 1 - mixture.total_weight());
    model_ = mixture.take().value();
  }
};

class Roamer final : public Device {
 public:
  using Device::Device;

  Task<> run() override {
    while (true) {
      const Loss loss{train_settings().l2};
      const Weights gradient = co_await compute_gradient(model_, loss);
      const Weights mine = model_;
      const Message offer{.kind = MessageKind::kSwapOffer, .parts = {packed(mine)}};
      const DeviceId partner = draw_neighbours(1).at(0);
      const std::optional<Message> reply = co_await ask_neighbour(partner, offer);
      model_ = combine({{1, model_}, {0.5, reply.value().part()}, {-0.5, mine}});
      model_ = optimizer_.apply(model_, gradient);
      count_steps(1);
      co_await finish_iteration();
    }
  }

  Task<std::optional<Message>> serve(Contact /*contact*/, Message offer) override {
    const Message answer{.kind = MessageKind::kSwapAnswer, .parts = {packed(model_)}};
    model_ = mean({model_, offer.part()});
    co_return answer;
  }
};

void expect_twins(const Strategy& released, const Schema& parameters, const std::string& built_in,
                  const std::string& device) {
  Experiment experiment(std::string(kTinyWorld) + R"(
devices: {count: 4, size: 1, step_time: {cycle: [1s, 1.3s]}}
contacts: star
stop: {rounds: 3}
)",
                        Experiment::kSharedKeys);
  experiment.catalog.strategies.add({.name = "released", .parameters = parameters}, released);
  const Assignments then{"strategy=released", "train.epochs=2", "network.bandwidth=1Mbps"};
  Assignments now = then;
  now[0] = "strategy=" + built_in;
  EXPECT_EQ(experiment.trained(device, then), experiment.trained(device, now)) << built_in;
  for (const char* column : {"time_s", "steps", "bytes_sent"})
    EXPECT_EQ(experiment.dry_run(then).total(column), experiment.dry_run(now).total(column));
}

TEST(ReleasedApi, FederatedStrategiesAreUnchanged) {
  expect_twins(synchronous<FedAvgServer, ProximalClient>(), FedAvgServer::parameters(),
               "{name: fedprox, mu: 0.5}", "server");
  expect_twins(synchronous<OwnLoop>(), FedAvgServer::parameters(), "fedavg", "server");
}

TEST(ReleasedApi, StrategiesOnAGraphAreUnchanged) {
  expect_twins(in_rounds<Mixer>(), RoundLearner::parameters(), "d-psgd", "1");
  expect_twins({.make_device = make<Roamer>(), .pace = Pace::kFree}, {}, "ad-psgd", "1");
}

}  // namespace
}  // namespace starling::released_api_test
