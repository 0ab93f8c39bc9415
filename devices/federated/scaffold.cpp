#include "devices/families.h"
#include "devices/federated/fedavg.h"

namespace starling {
namespace {

/// Each gradient gains c - c_i. Then c_i ← c_i - c - Δ / (K lr), the paper's option II. With
/// momentum, K is the effective number of steps, so that c_i stays a mean gradient.
class ScaffoldClient final : public Client {
 public:
  using Client::Client;

 private:
  Tweaks tweaks(const Assignment& assignment) override {
    const Weights& shared = assignment.request.part(1);
    return {.correction = {.offset = control_ ? shared - *control_ : shared}};
  }

  std::vector<Weights> upload(const Assignment& assignment, const Weights& change) override {
    const double distance =
        lr(assignment) * train_settings().rule.effective_steps(assignment.steps);
    const Weights step = distance > 0
                             ? combine({{-1, assignment.request.part(1)}, {-1 / distance, change}})
                             : 0 * change;
    control_ = control_ ? *control_ + step : step;
    return {change, step};
  }

  std::optional<Weights> control_;
};

/// x ← x + server_lr mean(Δ_i);  c ← c + Σ Δc_i / N, over all N clients.
class ScaffoldServer final : public FedAvgServer {
 public:
  using FedAvgServer::FedAvgServer;

 private:
  std::vector<Message::Part> announce() override {
    return {packed(model_), packed(control_, 64, 1)};
  }

  void receive(const Update& update) override {
    FedAvgServer::receive(update);
    control_steps_.add(update.message.part(1));
  }

  void advance(const Weights& change) override {
    model_ = combine({{1, model_}, {settings().number("server_lr"), change}});
    const double share = 1.0 * control_steps_.count() / client_count();
    control_ = combine({{1, control_}, {share, *control_steps_.take()}});
  }

  Weights control_ = 0 * model_;
  Aggregator control_steps_{choices().aggregator};
};

}  // namespace

void add_scaffold(StrategyRegistry& registry) {
  Strategy strategy = synchronous<ScaffoldServer, ScaffoldClient>();
  strategy.needs_sgd = true;
  strategy.kept_vectors = 1;
  registry.add({"scaffold",
                "fedavg, with control variates that correct each client's drift. They travel with "
                "the model, and double the traffic.",
                "Karimireddy et al., SCAFFOLD: stochastic controlled averaging for federated "
                "learning, ICML 2020",
                FedAvgServer::parameters() + Schema{{"server_lr", Type::kNumber, "1",
                                                     "Multiplies the mean change.", kPositive}}},
               strategy);
}

}  // namespace starling
