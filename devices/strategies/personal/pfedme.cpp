#include <algorithm>

#include <cmath>

#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"
#include "devices/strategies/federated/proximal.h"

namespace starling {
namespace {

/// Has a client that was not chosen train its own model. It uploads nothing.
struct LocalTraining {
  static constexpr std::string_view kName = "local_training";
  std::int64_t round = 0;
  Weights model;
};

struct LocalTrainingDone {
  static constexpr std::string_view kName = "acknowledgement";
};

/// In each step it brings its own model θ towards argmin f(θ) + λ/2 |θ - w|² on one minibatch. Its
/// copy w of the server's model then follows the gradient λ (w - θ).
class PfedmeClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

  Weights personal_model(const Weights* shared) const override {
    return has_trained_ ? model_ : *shared;
  }

  Task<std::optional<Message>> serve(Contact contact, Message request) override {
    const std::optional<LocalTraining> asked = request.as<LocalTraining>();
    if (!asked) co_return co_await FederatedClient::serve(contact, std::move(request));
    if (profile().examples() == 0) co_return std::nullopt;
    const LocalRound round{.request = {.round = asked->round, .model = asked->model},
                           .steps = steps_wanted()};
    co_await train_locally(round, optimizer_for(asked->round));
    co_return pack(LocalTrainingDone{});
  }

 private:
  std::int64_t gradients_in(std::int64_t steps) const override {
    return steps * settings().count("inner_steps");
  }

  Task<LocalOutcome> train_locally(LocalRound round, Optimizer fresh) override {
    const double lambda = settings().number("lambda");
    const int inner_steps = settings().count("inner_steps");
    // A minibatch counts once in the running statistics, however many steps are taken on it.
    Optimizer inner({.lr = settings().number("inner_lr"),
                     .statistics_rate = 1 - std::pow(1 - kStatisticsRate, 1.0 / inner_steps)});
    Weights copy = round.request.model;
    Weights own = copy;
    for (std::int64_t step = 0; step < round.steps; ++step) {
      LocalTrainingOptions options = pulled_towards(copy, lambda);
      options.steps_on_a_batch = inner_steps;
      own = co_await train(own, inner, inner_steps, options);
      copy = with_statistics(fresh.apply(copy, combine({{lambda, copy}, {-lambda, own}})), own);
    }
    // Its weights stay near the server's, which its own statistics would not suit.
    model_ = with_statistics(own, round.request.model);
    has_trained_ = true;
    co_return LocalOutcome{copy, round.steps};
  }

  bool has_trained_ = false;
};

/// x ← x + β Σ n_k Δ_k / Σ n_k. As in the paper, all clients train, and the chosen ones upload.
class PfedmeServer final : public SynchronousServer {
 public:
  using SynchronousServer::SynchronousServer;

 private:
  void invite(const std::vector<DeviceId>& clients, TrainingRequest request) override {
    SynchronousServer::invite(clients, request);
    others_ = pool().open_questions();
    deadline_ = deadline_from_now();
    if (!settings().flag("all_train")) return;
    const Message message = pack(LocalTraining{request.round, request.model});
    for (const DeviceId client : pool().ids()) {
      if (pool().can_ask(client)) others_.ask(client, message);
    }
  }

  Task<> conclude_round() override {
    co_await others_.answers(std::max(deadline_, now()));
    co_await SynchronousServer::conclude_round();
  }

  void advance(const Weights& change) override {
    model_ = add_change(model_, change, settings().number("beta"));
  }

  Questions others_ = pool().open_questions();
  Time deadline_ = kNever;
};

}  // namespace

void add_pfedme(StrategyRegistry& registry) {
  using enum Type;
  Strategy strategy = synchronous_strategy<PfedmeServer, PfedmeClient>(
      {.asks_all_clients = [](const Settings& settings) { return settings.flag("all_train"); }});
  strategy.kept_vectors = 1;
  strategy.is_personal = true;
  strategy.sharing.client_parameters = {"lambda", "inner_steps", "inner_lr"};
  strategy.takes_only_the_mean = true;
  strategy.exposes_examples = [](const Settings& settings) {
    return settings.count("inner_steps") > 1 ? "its inner steps share one minibatch" : "";
  };
  registry.add(
      {"pfedme",
       "In each step a client fits a model of its own to one minibatch, pulled towards its copy of "
       "the server's model, and then moves that copy towards its own at train.lr.",
       "Dinh, Tran and Nguyen, Personalized federated learning with Moreau envelopes, NeurIPS 2020",
       SynchronousServer::parameters() +
           Schema{
               {"lambda", kNumber, "20", "The strength of the pull.", kPositive},
               {"inner_steps", kInteger, "5", "Of its own model on each minibatch.",
                from_to(1, 1e6)},
               {"inner_lr", kNumber, "0.01", "The rate of those steps.", kPositive},
               {"beta", kNumber, "2", "The server multiplies the mean change by this.", kPositive},
               {"all_train", kFlag, "true",
                "Every client gets the model and trains in each round, though only the chosen "
                "upload."}}},
      strategy);
}

}  // namespace starling
