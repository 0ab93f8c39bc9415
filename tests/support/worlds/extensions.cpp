#include "tests/support/worlds/extensions.h"

#include "devices/api.h"
#include "devices/strategies/decentralized/step_and_mix.h"

// These are in docs/example.
void add_block_int8(starling::Catalog& catalog);
void add_by_loss(starling::Catalog& catalog);
void add_private_head(starling::Catalog& catalog);
void add_drift(starling::Catalog& catalog);

namespace starling {
namespace {

/// Asked by a server above it, it plays one round with its own clients and reports the change.
class TierServer final : public SynchronousServer {
 public:
  using SynchronousServer::SynchronousServer;

  Task<std::optional<Message>> serve(Contact /*contact*/, Message request) override {
    // The server above may have given up on an earlier request, whose round still goes on.
    if (is_in_a_round_) co_return std::nullopt;
    const Weights start = request.expect<TrainingRequest>().model;
    model_ = start;
    examples_seen_ = 0;
    is_in_a_round_ = true;
    co_await play_round();
    is_in_a_round_ = false;
    co_await finish_round();
    if (examples_seen_ == 0) co_return std::nullopt;
    co_return pack(TrainingResult{examples_seen_, 1, {model_ - start}});
  }

 private:
  void add_result(DeviceId client, const TrainingResult& result) override {
    examples_seen_ += result.examples;
    SynchronousServer::add_result(client, result);
  }

  bool is_in_a_round_ = false;
  double examples_seen_ = 0;
};

std::vector<ServerArrangement> halves_of(const std::vector<DeviceId>& devices) {
  const auto middle = devices.begin() + (std::ssize(devices) / 2);
  return {{.clients = {devices.begin(), middle}}, {.clients = {middle, devices.end()}}};
}

void add_many_servers(StrategyRegistry& strategies) {
  Strategy clusters = synchronous_strategy();
  clusters.arrange_servers = [](const Settings& /*settings*/,
                                const std::vector<DeviceId>& devices) {
    return halves_of(devices);
  };
  strategies.add({.name = "clusters", .parameters = SynchronousServer::parameters()}, clusters);

  Strategy tiers = synchronous_strategy<TierServer>();
  tiers.arrange_servers = [](const Settings& /*settings*/, const std::vector<DeviceId>& devices) {
    std::vector<ServerArrangement> servers = halves_of(devices);
    servers.push_back({.client_servers = {0, 1}});
    return servers;
  };
  strategies.add({.name = "two-tier", .parameters = SynchronousServer::parameters()}, tiers);
}

void add_with_private_head(StrategyRegistry& strategies, const std::string& name,
                           const Schema& parameters) {
  Strategy strategy = *strategies.choose(Node::string(name), "").maker;
  strategy.private_parameters = [](const Settings& /*settings*/, const Layout& layout) {
    return ParameterSet::last_layer(layout);
  };
  strategies.add({.name = "private-" + name, .parameters = parameters}, strategy);
}

StageAction scaling_under(const Settings& settings) {
  if (!settings.has("scale_sent")) return {};
  return [factor = settings.number("scale_sent")](Departure& leaving) {
    leaving.part.numbers = scale_trained(factor, leaving.part.numbers);
  };
}

}  // namespace

Catalog extended_catalog() {
  Catalog catalog;
  add_block_int8(catalog);
  add_by_loss(catalog);
  add_private_head(catalog);
  add_drift(catalog);
  add_with_private_head(catalog.strategies, "gossip", Learner::parameters());
  add_with_private_head(catalog.strategies, "d-psgd",
                        StepAndMix::parameters() + aggregator_parameter());
  add_many_servers(catalog.strategies);
  catalog.add_stage({.place = DeliveryStage::Place::kClip,
                     .parameters = {{"scale_sent", Type::kNumber, kUnset, "A factor."}},
                     .make = scaling_under});
  return catalog;
}

}  // namespace starling
