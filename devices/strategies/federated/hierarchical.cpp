#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// The `part`th of equal parts of `total`. The first few are larger by one.
int part_of_total(int total, int parts, int part) {
  return (total / parts) + (part < total % parts ? 1 : 0);
}

/// When the cloud sends its model, it plays `edge_rounds` rounds of FedAvg from there with its own
/// clients, and reports how far they moved it.
class EdgeServer final : public SynchronousServer {
 public:
  explicit EdgeServer(const DeviceSetup& setup)
      : SynchronousServer(setup),
        number_(setup.server->number),
        all_clients_(setup.server->devices_of_strategy) {}

  Task<std::optional<Message>> serve(Contact /*contact*/, Message request) override {
    const Weights start = request.expect<TrainingRequest>().model;
    model_ = start;
    weight_ = 0;
    const int rounds = settings().count("edge_rounds");
    // An edge that nobody can reach must not hold up the others.
    for (int done = 0; done < rounds && pool().is_any_online(pool().ids()); ++done) {
      co_await play_round();
      co_await finish_round();
    }
    if (!moved_) co_return std::nullopt;
    if (has_statistics(start)) moved_ = with_statistics(*moved_, model_ - start);
    use_codec(std::nullopt);  // The downlink is for its clients.
    Message report = pack(TrainingResult{weight_ / rounds, 1, {*std::exchange(moved_, {})}});
    use_codec(choices().downlink);
    co_return report;
  }

 private:
  int answers_wanted() const override {
    return part_of_total(round_parameters().size(all_clients_), settings().count("edges"), number_);
  }

  void add_result(DeviceId client, const TrainingResult& result) override {
    SynchronousServer::add_result(client, result);
    weight_ += result.examples;
  }

  void advance(const Weights& change) override {
    SynchronousServer::advance(change);
    moved_ = moved_ ? *moved_ + change : change;
  }

  int number_;
  int all_clients_;
  double weight_ = 0;
  std::optional<Weights> moved_;
};

/// x ← x + Σ n_e Δ_e / Σ n_e over the edges e, where n_e counts the examples that trained there.
class CloudServer final : public Server {
 public:
  explicit CloudServer(const DeviceSetup& setup)
      : Server(setup), devices_(&setup.server->devices_below) {
    use_codec(std::nullopt);
  }

  Task<> run() override {
    while (true) {
      while (!pool().is_any_online(*devices_)) co_await pool().wait_for_any_to_return();
      const TrainingRequest request{.round = round(), .model = model_};
      const auto reports = co_await pool().poll<TrainingResult>(pool().ids(), request);
      Aggregator changes;
      for (const auto& [edge, report] : reports)
        changes.add(report.change.numbers, report.examples);
      if (const std::optional<Weights> change = changes.take())
        model_ = add_change(model_, *change);
      co_await finish_round();
    }
  }

 private:
  const std::vector<DeviceId>* devices_;
};

std::vector<ServerArrangement> edges_and_cloud(const Settings& settings,
                                               const std::vector<DeviceId>& devices) {
  const int edges = settings.count("edges");
  std::vector<ServerArrangement> servers(edges + 1);
  auto next = devices.begin();
  for (int edge = 0; edge < edges; ++edge) {
    const int count = part_of_total(static_cast<int>(devices.size()), edges, edge);
    servers[edge].clients.assign(next, next + count);
    next += count;
    servers.back().client_servers.push_back(edge);
  }
  return servers;
}

}  // namespace

void add_hierarchical(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<EdgeServer>();
  strategy.make_server = [](const DeviceSetup& setup) -> std::unique_ptr<Server> {
    if (setup.server->number < setup.settings->count("edges"))
      return std::make_unique<EdgeServer>(setup);
    return std::make_unique<CloudServer>(setup);
  };
  strategy.arrange_servers = edges_and_cloud;
  strategy.check = [](const Settings& settings, const StrategyScope& scope) {
    if (const int in_a_round = RoundParameters(settings).size(scope.devices);
        settings.count("edges") > in_a_round)
      settings.fail("edges", text("is more than the {} clients of a round", in_a_round));
  };
  registry.add(
      {"hierarchical",
       "The clients are dealt to edge servers in blocks, by id. In each round every edge takes the "
       "cloud's model and plays some rounds of fedavg, and the cloud adds the mean of their "
       "changes. "
       "The clients of a round are shared out evenly among the edges.",
       "Liu, Zhang, Song and Letaief, Client-edge-cloud hierarchical federated learning, ICC 2020",
       SynchronousServer::parameters() +
           Schema{{"edges", Type::kInteger, "2", "Edge servers.", kCount},
                  {"edge_rounds", Type::kInteger, "2",
                   "The rounds of each edge in one of the cloud.", kCount}}},
      strategy);
}

}  // namespace starling
