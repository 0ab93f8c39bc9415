#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"

// Strategies whose clients keep some tensors to themselves, and share the rest by FedAvg.

namespace starling {
namespace {

ParameterSet head_of(const Settings& settings, const Layout& layout) {
  if (!settings.has("head")) return ParameterSet::last_layer(layout);
  const Node& given = settings.node("head");
  std::vector<std::string> patterns;
  for (const Node& item : given.is_list() ? given.items : std::vector{given}) {
    if (!item.is_scalar())
      settings.fail("head", "must be a list of patterns of tensor names, such as [fc.*]");
    patterns.push_back(item.text);
  }
  if (patterns.empty()) settings.fail("head", "must name at least one tensor");
  return ParameterSet::named(layout, patterns);
}

ParameterSet batch_norms_of(const Settings& /*settings*/, const Layout& layout) {
  ParameterSet norms = ParameterSet::batch_norms(layout);
  if (norms.empty()) throw std::invalid_argument("this model has no batch norm to keep");
  return norms;
}

/// It first fits its head to the body that the server sent, and then trains that body under it.
class FedRepClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  std::int64_t head_steps() const { return settings().count("head_epochs") * steps_per_epoch(); }
  std::int64_t gradients_in(std::int64_t steps) const override { return head_steps() + steps; }

  Task<LocalOutcome> train_locally(LocalRound round, Optimizer fresh) override {
    const LocalTrainingOptions head_only{.frozen = private_parameters().complement(layout())};
    const LocalTrainingOptions body_only{.frozen = private_parameters()};
    Optimizer for_the_head = fresh;
    const Weights fitted =
        co_await train(round.request.model, for_the_head, head_steps(), head_only);
    const Weights trained = co_await train(fitted, fresh, round.steps, body_only);
    co_return LocalOutcome{trained, round.steps};
  }
};

template <class ClientKind = FederatedClient>
Strategy keeping(ParameterSet (*kept)(const Settings&, const Layout&)) {
  Strategy strategy = synchronous_strategy<SynchronousServer, ClientKind>();
  strategy.private_parameters = kept;
  strategy.kept_vectors = 1;
  strategy.may_keep_optimizer = std::same_as<ClientKind, FederatedClient>;
  strategy.is_personal = true;
  strategy.sharing.client_parameters = {"head_epochs"};
  return strategy;
}

}  // namespace

void add_personal_layers(StrategyRegistry& registry) {
  const Schema with_head =
      SynchronousServer::parameters() + Schema{{"head", Type::kStructure, kUnset,
                                                "Patterns of the tensors that a client keeps, such "
                                                "as [fc.*]; by default, the last layer."}};
  registry.add({"fedper", "fedavg, in which each client keeps the model's head to itself.",
                "Arivazhagan, Aggarwal, Singh and Choudhary, Federated learning with "
                "personalization layers, 2019",
                with_head},
               keeping(head_of));
  registry.add(
      {"fedrep", "fedper, in which a client trains only its head, and then only the rest.",
       "Collins, Hassani, Mokhtari and Shakkottai, Exploiting shared representations for "
       "personalized federated learning, ICML 2021",
       with_head + Schema{{"head_epochs", Type::kInteger, "10",
                           "For the head. The rest trains for train.epochs.", from_to(1, 1e6)}}},
      keeping<FedRepClient>(head_of));
  registry.add(
      {"fedbn", "fedavg, in which each client keeps its batch norms to itself.",
       "Li, Jiang, Zhang, Kamp and Dou, FedBN, ICLR 2021", SynchronousServer::parameters()},
      keeping(batch_norms_of));
}

}  // namespace starling
