#include "devices/families.h"
#include "devices/federated/fedavg.h"

namespace starling {
namespace {

/// Each gradient gains c - c_i. Then c_i ← c_i - c - Δ / (K lr), the paper's option II. With
/// momentum, K is the effective number of steps, so that c_i stays a mean gradient.
///
/// The server's c must stay the mean of the c_i, or the method converges to another point. So c_i
/// gains exactly what the server decoded, only once that was accepted, and it outlasts a crash.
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
    return {change, without_statistics(step)};
  }

  Message::Part packed_for_upload(const Weights& numbers, int stream) override {
    return stream == 0 ? packed(numbers) : packed_difference(numbers);
  }

  void on_upload_accepted(const Update& update) override {
    const Weights& step = update.message.part(1);
    control_ = control_ ? *control_ + step : step;
  }

  void bequeath(Device& successor) override {
    dynamic_cast<ScaffoldClient&>(successor).control_ = control_;
  }

  std::optional<Weights> control_;
};

/// x ← x + server_lr Σ n_i Δ_i / Σ n_i;  c ← c + Σ n_i Δc_i / n, where n counts the examples of all
/// clients. With both weighted by examples, it minimises the same loss as FedAvg.
class ScaffoldServer final : public FedAvgServer {
 public:
  using FedAvgServer::FedAvgServer;

 private:
  std::vector<Message::Part> announce() override {
    return {packed(model_), packed(control_, 64, 1)};
  }

  void receive(const Update& update) override {
    FedAvgServer::receive(update);
    control_steps_.add(update.message.part(1), update.examples());
  }

  void advance(const Weights& change) override {
    model_ = add_change(model_, change, settings().number("server_lr"));
    const double share = control_steps_.total_weight() / examples_of_all();
    control_ = combine({{1, control_}, {share, *control_steps_.take()}});
  }

  double examples_of_all() {
    if (examples_of_all_ == 0) {
      for (const DeviceId client : clients()) examples_of_all_ += profile_of(client).examples();
    }
    return static_cast<double>(examples_of_all_);
  }

  Weights control_ = 0 * model_;
  Aggregator control_steps_;
  std::int64_t examples_of_all_ = 0;
};

}  // namespace

void add_scaffold(StrategyRegistry& registry) {
  Strategy strategy = synchronous<ScaffoldServer, ScaffoldClient>();
  strategy.needs_sgd = true;
  strategy.needs_mean = true;
  strategy.kept_vectors = 1;
  strategy.passing_models = [](const Settings& settings, int clients) {
    PassingModels models = models_of_a_round(settings, clients);
    models.vectors_in_a_message = 2;
    return models;
  };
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
