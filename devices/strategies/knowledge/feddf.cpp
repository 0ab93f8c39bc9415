#include "devices/api.h"

namespace starling {
namespace {

/// But for a constant, it is KL(softmax(t) ‖ softmax(s)), where t is the teachers' mean logits.
Expr distilled(ModelExpr student, const BatchExpr& batch, const Expr& teachers) {
  const Expr soft = softmax(flatten(teachers[batch.places]), 1);
  return -mean(sum(soft * log_softmax(flatten(student(batch.x)), 1), 1));
}

/// It averages the models of each architecture, and then trains each mean towards all the clients.
struct FedDfServer final : SynchronousServer {
  using SynchronousServer::SynchronousServer;
  Weights model_for(DeviceId client) const override {
    const int size = pool().profile_of(client).size;
    return models.contains(size) ? models.at(size) : host().initial_model(size);
  }
  void invite(const std::vector<DeviceId>& clients, TrainingRequest request) override {
    for (const DeviceId client : clients)
      pool().ask(client, pack(TrainingRequest{request.round, -1, model_for(client)}));
  }
  void add_result(DeviceId client, const TrainingResult& result) override {
    const Weights& change = result.change.numbers;
    const Weights& start = models[change.size] = model_for(client);
    teachers.push_back(add_change(start, change));
    changes.try_emplace(change.size, changes_).first->second.add(change, result.examples);
  }
  Task<> conclude_round() override {
    std::vector<Tensor> logits;
    for (const Weights& teacher : std::exchange(teachers, {}))
      logits.push_back(co_await outputs(teacher, public_examples()));
    for (auto& [size, own] : std::exchange(changes, {})) {
      LocalTrainingOptions options{.extra_l2 = -train_settings().l2, .examples = public_examples()};
      options.objective = objective_of(distilled, mean(logits));
      Optimizer adam(UpdateRule::adam(settings().number("server_lr")));
      const Weights average = add_change(models.at(size), own.take().value());
      models[size] = co_await train(average, adam, settings().integer("server_steps"), options);
    }
  }
  std::map<int, Weights> models;
  std::map<int, Aggregator> changes;
  std::vector<Weights> teachers;
};

}  // namespace

void add_feddf(StrategyRegistry& registry) {
  Strategy strategy = synchronous_strategy<FedDfServer>(
      {.has_several_models = true, .takes_any_architecture = true});
  strategy.needs_public_examples = strategy.needs_logits = true;
  const Schema own{{"server_steps", Type::kInteger, "100", "Of each round's distillation.", kCount},
                   {"server_lr", Type::kNumber, "0.001", "Adam's rate in those.", kPositive}};
  const char* summary = "fedavg, whose server then distils its clients' models on data.public.";
  const char* paper =
      "Lin et al., Ensemble distillation for robust model fusion in federated learning, 2020";
  registry.add({"feddf", summary, paper, SynchronousServer::parameters() + own}, strategy);
}

}  // namespace starling
