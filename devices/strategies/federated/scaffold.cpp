#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"

namespace starling {
namespace {

/// Each gradient gains c - c_i. Then c_i ← c_i - c - Δ / (K lr), the paper's option II. With
/// momentum, K is the effective number of steps, so that c_i stays a mean gradient.
///
/// The server's c must stay the mean of the c_i, or the method converges to another point. So c_i
/// gains exactly what the server decoded, only once that was accepted, and it outlasts a crash.
class ScaffoldClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  LocalTrainingOptions training_options(const LocalRound& round) override {
    const Weights& shared = round.request.extras.front().numbers;
    return {.correction = {.offset = control_ ? shared - *control_ : shared}};
  }

  Message pack_result(const LocalRound& round, TrainingResult result) override {
    const Weights& shared = round.request.extras.front().numbers;
    const Weights& change = result.change.numbers;
    const double distance = round.lr * train_settings().rule.effective_steps(round.steps);
    const Weights step =
        distance > 0 ? combine({{-1, shared}, {-1 / distance, change}}) : 0 * change;
    result.extras = {{.numbers = without_statistics(step), .is_to_a_shared_copy = true}};
    return pack(result);
  }

  void on_result_accepted(const Message& result) override {
    const Weights step = result.expect<TrainingResult>().extras.front().numbers;
    control_ = control_ ? *control_ + step : step;
  }

  void bequeath(Device& successor) override {
    dynamic_cast<ScaffoldClient&>(successor).control_ = control_;
  }

  std::optional<Weights> control_;
};

/// x ← x + server_lr Σ n_i Δ_i / Σ n_i;  c ← c + Σ n_i Δc_i / n, where n counts the examples of all
/// clients. With both weighted by examples, it minimises the same loss as FedAvg.
class ScaffoldServer final : public SynchronousServer {
 public:
  using SynchronousServer::SynchronousServer;

 private:
  void invite(const std::vector<DeviceId>& clients, TrainingRequest request) override {
    request.extras = {{control_}};
    SynchronousServer::invite(clients, request);
  }

  void add_result(DeviceId client, const TrainingResult& result) override {
    SynchronousServer::add_result(client, result);
    control_steps_.add(result.extras.front().numbers,
                       static_cast<double>(pool().profile_of(client).examples()));
  }

  void advance(const Weights& change) override {
    model_ = add_change(model_, change, settings().number("server_lr"));
    const double share = control_steps_.total_weight() / examples_of_all();
    control_ = combine({{1, control_}, {share, *control_steps_.take()}});
  }

  double examples_of_all() {
    if (examples_of_all_ == 0) {
      for (const DeviceId client : pool().ids())
        examples_of_all_ += pool().profile_of(client).examples();
    }
    return static_cast<double>(examples_of_all_);
  }

  Weights control_ = 0 * model_;
  Aggregator control_steps_;
  std::int64_t examples_of_all_ = 0;
};

}  // namespace

void add_scaffold(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<ScaffoldServer, ScaffoldClient>(
      {.needs_mean = true, .vectors_in_a_message = 2});
  strategy.needs_sgd = true;
  strategy.kept_vectors = 1;
  registry.add(
      {"scaffold",
       "fedavg, with control variates that correct each client's drift. They travel with "
       "the model, and double the traffic.",
       "Karimireddy et al., SCAFFOLD: stochastic controlled averaging for federated "
       "learning, ICML 2020",
       SynchronousServer::parameters() +
           Schema{{"server_lr", Type::kNumber, "1", "Multiplies the mean change.", kPositive}}},
      strategy);
}

}  // namespace starling
