#include "devices/api/synchronous_server.h"
#include "devices/families.h"
#include "models/architecture.h"

namespace starling {
namespace {

enum class Units : std::uint8_t { kLeading, kRolling, kRandom };

/// Each client gets a sub-model of its own size. Each weight then moves by the mean change of the
/// clients that held it: x ← x + Σ n_k Δ_k / Σ n_k m_k, where m_k is 1 at k's places. Others stay.
template <Units Choice>
class MixedWidthServer final : public SynchronousServer {
 public:
  using SynchronousServer::SynchronousServer;

 private:
  void invite(const std::vector<DeviceId>& clients, TrainingRequest request) override {
    cuts_.clear();
    for (const DeviceId client : clients) {
      SubModel& cut =
          cuts_[client] = {size(), pool().profile_of(client).size, 0, Choice != Units::kRandom};
      if (Choice == Units::kRolling) cut.key = round();
      if (Choice == Units::kRandom) cut.key = draw_key("sub-model");
      request.model = extract(model_, cut);
      pool().ask(client, pack(request));
    }
  }

  void add_result(DeviceId client, const TrainingResult& result) override {
    const SubModel& cut = cuts_.at(client);
    changes_.add(embed(result.change.numbers, cut), result.examples);
    coverages_.add(coverage(*model_.space, cut), result.examples);
  }

  void advance(const Weights& change) override {
    model_ = add_change(model_, divide(change, *coverages_.take()));
  }

  std::map<DeviceId, SubModel> cuts_;
  Aggregator coverages_;
};

class NarrowClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  LocalTrainingOptions training_options(const LocalRound& /*round*/) override {
    return {.activation_gain =
                settings().flag("scaler") ? 1.0 * architecture().largest_size() / size() : 1};
  }
};

template <Units Choice>
void add_mixed_width(StrategyRegistry& registry, Description description) {
  description.parameters = SynchronousServer::parameters() +
                           Schema{{"scaler", Type::kFlag, "false",
                                   "HeteroFL's Scaler: while it trains, a client multiplies its "
                                   "ReLU outputs by the largest size over its own."}};
  // A robust rule would take the zeros of a narrow client for votes.
  std::erase_if(description.parameters,
                [](const Parameter& parameter) { return parameter.name == "aggregator"; });
  Strategy strategy = synchronous_strategy<MixedWidthServer<Choice>, NarrowClient>();
  strategy.needs_sub_models = true;
  registry.add(std::move(description), strategy);
}

}  // namespace

void add_mixed_widths(StrategyRegistry& registry) {
  add_mixed_width<Units::kLeading>(
      registry, {"heterofl",
                 "fedavg for clients of different sizes. Each trains the first units of every "
                 "hidden layer of the server's model, which has the largest size. The paper's "
                 "static batch norm and masked loss are left out.",
                 "Diao, Ding and Tarokh, HeteroFL, ICLR 2021"});
  add_mixed_width<Units::kRolling>(
      registry, {"fedrolex", "heterofl, but the clients' run of units moves on by one each round.",
                 "Alam, Liu, Yan and Zhang, FedRolex, NeurIPS 2022"});
  add_mixed_width<Units::kRandom>(
      registry,
      {"federated-dropout", "heterofl, but each client's units are drawn at random each round.",
       "Caldas, Konecny, McMahan and Talwalkar, Expanding the reach of federated learning by "
       "reducing client resource requirements, 2018"});
}

}  // namespace starling
