#include "devices/api.h"

namespace starling {
namespace {

/// Each client gets, and trains, only the first components of each pair of LoRA's matrices.
struct FlexLoraClient final : FederatedClient {
  using FederatedClient::FederatedClient;
  Task<LocalOutcome> train_locally(LocalRound round, Optimizer fresh) override {
    const ModelPart own = LowRankPairs(layout(), settings()).part_for(id());
    const Weights start = only_part(model_, own, round.request.tensors.at(0));
    const Weights trained = co_await train(start, fresh, round.steps, {});
    co_return LocalOutcome{trained, round.steps, {}, {part_of(trained - start, own)}};
  }
};

/// U Σ Vᵀ = Σ p_k B_k A_k, with p_k the share of examples. Then B = U Σ and A = Vᵀ.
struct FlexLoraServer final : SynchronousServer {
  using SynchronousServer::SynchronousServer;
  void invite(const std::vector<DeviceId>& clients, TrainingRequest request) override {
    for (const DeviceId client : clients) {
      request.tensors = {part_of(model_, lora.part_for(client))};
      pool().ask(client, pack(request));
    }
  }
  void add_result(DeviceId client, const TrainingResult& result) override {
    const ModelPart own = lora.part_for(client);
    trained.push_back(only_part(model_, own, part_of(model_, own) + result.tensors.at(0)));
    changes_.add(trained.back(), shares.emplace_back(result.examples));
  }
  void advance(const Weights& mean) override {
    model_ = mean;
    for (const auto& [a, b] : lora.pairs()) {
      const auto factors = nearest_low_rank(parts_of(trained, b), parts_of(trained, a), shares);
      model_ = with_part(with_part(model_, b, factors[0]), a, factors[1]);
    }
    trained.clear();
    shares.clear();
  }
  LowRankPairs lora{layout(), settings()};
  std::vector<Weights> trained;
  std::vector<double> shares;
};

}  // namespace

void add_flexlora(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<FlexLoraServer, FlexLoraClient>(
      {.needs_mean = true, .sends_model = false});
  strategy.is_evaluated = strategy.may_keep_optimizer = false;
  strategy.check = require_low_rank_pairs;
  registry.add(
      {"flexlora", "LoRA at mixed ranks: the server averages the products, and cuts them by SVD.",
       "Bai et al., Federated fine-tuning of large language models under heterogeneous "
       "tasks and client resources, NeurIPS 2024",
       SynchronousServer::parameters() + LowRankPairs::parameters()},
      strategy);
}

}  // namespace starling
