// Public API.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "devices/federation/server.h"

namespace starling {

/// A host and a link for testing one device alone, with no simulator and no LibTorch.
///
/// The model has three numbers: two in a layer `first`, and one in a layer `last`. The device's
/// loss is half the squared distance from `target`, and it trains by plain SGD. Time passes at
/// once, messages take none, and peers do what `answer` says.
class FakeHost final : public DeviceHost, public DeviceLink {
 public:
  using Numbers = std::vector<double>;
  /// A strategy's parameters by name, as they would be typed in a config.
  using Parameters = std::map<std::string, std::string>;

  struct Sent {
    DeviceId to = kNobody;  ///< It is kNobody for a broadcast.
    Message message;
  };
  struct Logged {
    Time time = 0;
    std::string name;
    double value = 0;
  };

  FakeHost();
  ~FakeHost() override;
  FakeHost(const FakeHost&) = delete;
  FakeHost& operator=(const FakeHost&) = delete;

  /// Makes the device of the strategy with this name, or its server.
  std::unique_ptr<Device> make_device(const StrategyRegistry& strategies, const std::string& name,
                                      const Parameters& parameters = {});
  std::unique_ptr<Server> make_server(const StrategyRegistry& strategies, const std::string& name,
                                      const Parameters& parameters = {});
  /// A contact that lasts for `length`, with the first of `peers`, whose profile is like its own.
  Contact contact_of(Device& device, Time length = kLongestTime);
  /// Runs a task to its end.
  template <class Result>
  Result run(Task<Result> task) {
    task.await_ready();
    return task.await_resume();
  }
  /// Runs a server or a FreeDevice until it has finished this many more rounds or iterations.
  void run_rounds(Device& device, int rounds);

  Weights weights(const Numbers& numbers);
  LazyNumber number(double value);
  Numbers numbers(const Weights& weights) const { return read_numbers(weights); }
  /// A message as a peer would send it, unchanged by any stage.
  template <MessageStruct Body>
  Message message(const Body& body) const {
    Message made{.kind = detail::kKindOf<Body>};
    detail::MemberWriter(made, 1, [](const auto&... member) {
      return plain_part(member...);
    }).write_all(body);
    return made;
  }

  // Set these before making the device.
  Numbers initial{0, 0, 0};
  Numbers target{1, 2, 3};
  Profile profile{.size = 1, .power = 1, .step_time = kSecond, .label_counts = {1}, .batch = 1};
  TrainSettings train{.rule = {.lr = 0.5}};
  std::vector<DeliveryStage> stages = builtin_delivery_stages();
  std::vector<DeviceId> peers{1};  ///< Its neighbours, or a server's clients. The device is 0.
  /// A peer's answer to a request or an offer. By default there is none.
  std::function<std::optional<Message>(DeviceId peer, const Message& message)> answer;

  // What the device has done.
  std::vector<Sent> sent;
  std::vector<Logged> metrics;

  Time now() const override { return now_; }

 private:
  class Arithmetic;
  class FakeConnection;
  class FakeRequests;

  DeviceSetup setup_for(const StrategyRegistry& strategies, const std::string& name,
                        const Parameters& parameters);
  std::optional<Message> exchange(DeviceId peer, const Message& message);

  bool wake_at(Time time, std::coroutine_handle<> task) override;
  Time computing_allowed(DeviceId /*device*/, Time needed) const override { return needed; }
  void pay_for_computing(DeviceId /*device*/, Time /*spent*/, Time /*needed*/) override {}
  std::uint64_t seed() const override { return 0; }
  Weights initial_model(int /*size*/) override { return weights(initial); }
  Examples examples_of(DeviceId device, std::int64_t count) override;
  void log(DeviceId device, std::string_view name, const MetricValue& value) override;
  Task<> finish_round(DeviceId device) override;

  int full_bits() const override { return 64; }
  void send(DeviceId from, DeviceId neighbour, const Message& message) override;
  std::unique_ptr<OpenRequests> open_requests(DeviceId from) override;
  Task<> broadcast(DeviceId from, Message message) override;
  const std::vector<DeviceId>& neighbours(DeviceId /*device*/) const override { return peers; }
  const Profile& profile_of(DeviceId /*client*/) const override { return profile; }
  bool is_online(DeviceId /*client*/) const override { return true; }
  Task<> wait_for_any_to_return() override;

  static Message::Part plain_part(const Weights& numbers, const ModelChange* change) {
    return {.numbers = numbers, .is_change = change != nullptr};
  }
  static Message::Part plain_part(const Tensor& tensor) {
    return {.numbers = tensor.numbers, .form = tensor.form};
  }

  std::unique_ptr<Arithmetic> arithmetic_;
  std::deque<Chosen<Strategy>> strategies_;
  std::deque<SharedChoices> choices_;
  ServerPlace place_;
  Time now_ = 0;
  int rounds_left_ = 0;
};

}  // namespace starling
