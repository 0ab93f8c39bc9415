#include "devices/testing/fake_host.h"

#include "devices/testing/three_numbers.h"

namespace starling {

class FakeHost::Arithmetic {
 public:
  Value literal(const Numbers& numbers) const {
    return detail::add_op(space_, ThreeNumbers::LiteralOp{numbers}, {}, 0);
  }
  const ModelSpace& space() const { return space_; }

 private:
  Architecture architecture_{{ThreeNumbers::layout()}};
  ThreeNumbers backend_;
  RunControl control_;
  std::unique_ptr<Executor> executor_ = make_serial_executor(backend_, control_);
  Origin origin_;
  Dataflow dataflow_{executor_.get(), origin_};
  ModelSpace space_{&dataflow_, &architecture_, 64};
};

class FakeHost::FakeConnection final : public Connection {
 public:
  FakeConnection(FakeHost& host, Time end) : host_(&host), end_(end) {}

  DeviceId id(int side) const override { return side == 0 ? 0 : host_->peers.at(0); }
  const Profile& peer_of(int /*side*/) const override { return host_->profile; }
  Time end(int /*side*/) const override { return end_; }
  bool lasts_for(int /*side*/, Time span) const override {
    return later(host_->now(), span) <= end_;
  }
  Time transfer_time(int /*from*/, std::int64_t /*bytes*/) const override { return 0; }

  Task<std::optional<Message>> ask(int /*from*/, Message request) override {
    co_return lasts_for(0, 0) ? host_->exchange(id(1), request) : std::nullopt;
  }
  bool offer(int /*from*/, Message&& message, std::coroutine_handle<> /*task*/) override {
    theirs_ = lasts_for(0, 0) ? host_->exchange(id(1), message) : std::nullopt;
    return false;
  }
  std::optional<Message> take_offer(int /*side*/) override { return std::exchange(theirs_, {}); }

 private:
  FakeHost* host_;
  Time end_;
  std::optional<Message> theirs_;
};

class FakeHost::FakeRequests final : public OpenRequests {
 public:
  explicit FakeRequests(FakeHost& host) : host_(&host) {}

  void ask(DeviceId peer, const Message& request) override {
    replies_.push_back({peer, host_->exchange(peer, request)});
  }
  Task<std::optional<Reply>> next_reply(Time /*deadline*/) override {
    if (replies_.empty()) co_return std::nullopt;
    Reply reply = std::move(replies_.front());
    replies_.pop_front();
    co_return reply;
  }
  void hang_up(DeviceId peer) override {
    std::erase_if(replies_, [peer](const Reply& reply) { return reply.from == peer; });
  }

 private:
  FakeHost* host_;
  std::deque<Reply> replies_;
};

FakeHost::FakeHost() : arithmetic_(std::make_unique<Arithmetic>()) {}

FakeHost::~FakeHost() = default;

DeviceSetup FakeHost::setup_for(const StrategyRegistry& strategies, const std::string& name,
                                const Parameters& parameters) {
  Node choice = Node::map();
  choice.set("name", Node::string(name));
  for (const auto& [key, value] : parameters) choice.set(key, Node::scalar(value));
  const Chosen<Strategy>& chosen = strategies_.emplace_back(strategies.choose(choice, "strategy"));
  choices_.push_back(
      {.delivery = {stages, chosen.settings},
       .selection = read_selection(strategies_.back().settings, builtin_selectors())});
  return {.id = 0,
          .profile = profile,
          .train = train,
          .goal = {0},
          .settings = &chosen.settings,
          .host = this,
          .link = this,
          .choices = &choices_.back(),
          .strategy = chosen.maker,
          .pace = chosen.maker->pace()};
}

std::unique_ptr<Device> FakeHost::make_device(const StrategyRegistry& strategies,
                                              const std::string& name,
                                              const Parameters& parameters) {
  const DeviceSetup setup = setup_for(strategies, name, parameters);
  return setup.strategy->make_device(setup);
}

std::unique_ptr<Server> FakeHost::make_server(const StrategyRegistry& strategies,
                                              const std::string& name,
                                              const Parameters& parameters) {
  DeviceSetup setup = setup_for(strategies, name, parameters);
  setup.server = &(place_ = {peers, 0, peers, static_cast<int>(peers.size())});
  return setup.strategy->make_server(setup);
}

Contact FakeHost::contact_of(Device& device, Time length) {
  return {new FakeConnection(*this, later(now_, length)), 0, device};
}

void FakeHost::run_rounds(Device& device, int rounds) {
  rounds_left_ = rounds;
  try {
    run(dynamic_cast<SelfDriven&>(device).run());
  } catch (const Halted&) {
    return;
  }
}

Weights FakeHost::weights(const Numbers& numbers) {
  if (numbers.size() != 3) throw std::invalid_argument("a FakeHost's model has three numbers");
  return {arithmetic_->literal(numbers), 1, &arithmetic_->space()};
}

LazyNumber FakeHost::number(double value) { return arithmetic_->literal({value}); }

std::optional<Message> FakeHost::exchange(DeviceId peer, const Message& message) {
  send(0, peer, message);
  return answer ? answer(peer, sent.back().message) : std::nullopt;
}

bool FakeHost::wake_at(Time time, std::coroutine_handle<> /*task*/) {
  now_ = time;
  return false;
}

Examples FakeHost::examples_of(DeviceId /*device*/, std::int64_t count) {
  return {arithmetic_->literal(target), count};
}

void FakeHost::log(DeviceId /*device*/, std::string_view name, const MetricValue& value) {
  const auto* lazy = std::get_if<LazyNumber>(&value);
  Dataflow& dataflow = *arithmetic_->space().dataflow;
  metrics.push_back({now_, std::string(name),
                     lazy != nullptr ? std::any_cast<Numbers>(dataflow.read(lazy->value)).front()
                                     : std::get<double>(value)});
}

Task<> FakeHost::finish_round(DeviceId /*device*/) {
  if (--rounds_left_ <= 0) throw Halted();
  co_return;
}

void FakeHost::send(DeviceId /*from*/, DeviceId neighbour, const Message& message) {
  sent.emplace_back(neighbour, message).message.decode_parts();
}

std::unique_ptr<OpenRequests> FakeHost::open_requests(DeviceId /*from*/) {
  return std::make_unique<FakeRequests>(*this);
}

Task<> FakeHost::broadcast(DeviceId from, Message message) {
  send(from, kNobody, message);
  co_return;
}

Task<> FakeHost::wait_for_any_to_return() {
  throw std::invalid_argument("a server on a FakeHost needs `peers`");
}

}  // namespace starling
