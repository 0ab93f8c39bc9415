#include "devices/api.h"

namespace starling {
namespace {

/// With the body b and the head h, a client sends a = b(x) and y, and gets ∂L(h(a), y)/∂a back.
struct SplitClient final : FederatedClient {
  using FederatedClient::FederatedClient;
  Task<LocalOutcome> train_locally(LocalRound round, Optimizer /*fresh*/) override {
    shuffle_as(round.server->peer_id());
    Weights model = halves.with_body(model_, round.request.tensors.at(0));
    for (std::int64_t step = 0; step < round.steps; ++step, count_steps(1)) {
      const Batch batch = next_batch();
      const std::vector<Tensor> up = co_await compute(model, batch, halves.to_the_cut(), true);
      const auto down = co_await round.server->ask<AtTheCut>(AtTheCut{up, batch.step.first});
      if (!down) break;
      const GradientOptions back{halves.body_loss(down->tensors.at(0)), true, true};
      const Gradients made = co_await differentiate(model, batch, back);
      model = kept.in_round(round.request.round).apply(model, made.of_model);
    }
    co_return LocalOutcome{.trained = model, .tensors = {halves.body_of(model)}};
  }
  ModelHalves halves{layout(), settings()};
  Optimizer kept{train_settings().rule};
};

/// In each round, the body visits every client that is online, in a new order.
struct SplitServer final : Server {
  using Server::Server;
  Task<> run() override {
    for (;; co_await finish_round())
      for (const DeviceId client : co_await choose_clients(pool().size())) {
        const TrainingRequest turn{.round = round(), .tensors = {halves.body_of(model_)}};
        for (const auto& [id, result] : co_await pool().poll<TrainingResult>({client}, turn))
          model_ = halves.with_body(model_, result.tensors.at(0));
      }
  }
  Task<std::optional<Message>> serve(Contact /*contact*/, Message request) override {
    const AtTheCut up = request.expect<AtTheCut>();
    const GradientOptions head{halves.head_loss(up.tensors)};
    const Gradients made = co_await differentiate(model_, draws_of_step(up.step), head);
    model_ = halves.with_body(optimizer_.in_round(round()).apply(model_, made.of_model), model_);
    co_return pack(AtTheCut{made.of_tensors});
  }
  ModelHalves halves{layout(), settings()};
};

}  // namespace

void add_split_learning(StrategyRegistry& registry) {
  Strategy strategy = looping_strategy<SplitServer, SplitClient>({.sends_model = false});
  strategy.check = require_a_cut;
  strategy.exposes_examples = [](const Settings&) { return "it sends activations and labels"; };
  const char* summary = "Clients in turn run a model's first layers, and the server the rest.";
  const char* paper =
      "Gupta and Raskar, Distributed learning of deep neural network over multiple agents, 2018";
  registry.add({"split-learning", summary, paper, ModelHalves::parameters()}, strategy);
}

}  // namespace starling
