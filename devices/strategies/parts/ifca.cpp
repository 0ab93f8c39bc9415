#include "devices/api.h"

namespace starling {
namespace {

/// Of the models that it gets, it trains j = argmin F(w_j), where F is its loss on its examples.
struct IfcaClient final : FederatedClient {
  using FederatedClient::FederatedClient;
  Task<LocalOutcome> train_locally(LocalRound round, Optimizer fresh) override {
    std::vector<Weights> models{round.request.model};
    for (const ModelChange& other : round.request.extras) models.push_back(other.numbers);
    std::vector<double> losses;
    for (const Weights& model : models) losses.push_back(read_number(co_await measure_loss(model)));
    auto best = Random(draw_key("tie")).below(std::ssize(losses));  // New LoRA adapters all tie.
    for (int j = 0; j < std::ssize(losses); ++j) best = losses[j] < losses[best] ? j : best;
    const Weights trained = co_await train(models[best], fresh, round.steps, {});
    log_metric("cluster", static_cast<double>(best));
    co_return LocalOutcome{trained, round.steps, {}, {}, {static_cast<double>(best)}, models[best]};
  }
};

/// Each cluster's model gains the mean of the changes of the clients that chose it.
struct IfcaServer final : SynchronousServer {
  explicit IfcaServer(const DeviceSetup& setup) : SynchronousServer(setup) {
    while (std::ssize(models) < settings().count("clusters"))
      models.push_back(shuffled(model_, draw_key("clusters")));
  }
  Weights model_for(DeviceId client) const override { return models[clusters[client]]; }
  void invite(const std::vector<DeviceId>& clients, TrainingRequest request) override {
    for (const Weights& other : std::span(models).subspan(1)) request.extras.push_back({other});
    SynchronousServer::invite(clients, request);
  }
  void add_result(DeviceId client, const TrainingResult& result) override {
    clusters[client] = static_cast<std::size_t>(result.numbers.at(0));
    changes.at(clusters[client]).add(result.change.numbers, result.examples);
  }
  Task<> conclude_round() override {
    for (std::size_t j = 0; j < models.size(); ++j)
      if (const auto change = changes[j].take()) models[j] = add_change(models[j], *change);
    model_ = models.front();
    co_return;
  }
  std::vector<Weights> models{model_};
  std::vector<Aggregator> changes = std::vector(settings().count("clusters"), changes_);
  mutable std::map<DeviceId, std::size_t> clusters;  ///< A client starts in the first.
};

}  // namespace

void add_ifca(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<IfcaServer, IfcaClient>({.has_several_models = true});
  strategy.reads_values = [](const Settings&) { return true; };
  strategy.check = require_untrained;
  const Schema own{{"clusters", Type::kInteger, "2", "The number of models.", from_to(1, 250)}};
  const char* summary = "The server keeps several models, and each client trains its best one.";
  const char* paper = "Ghosh et al., An efficient framework for clustered federated learning, 2020";
  registry.add({"ifca", summary, paper, SynchronousServer::parameters() + own}, strategy);
}

}  // namespace starling
