#include "devices/families.h"
#include "devices/server.h"

namespace starling {
namespace {

/// w ← Σ n_k w_k / Σ n_k over the clients k that answer, where n_k counts k's examples.
class FedAvgServer final : public Server {
 public:
  explicit FedAvgServer(const DeviceSetup& setup)
      : Server(setup),
        per_round_(setup.settings->is("clients_per_round", "all")
                       ? client_count()
                       : setup.settings->count("clients_per_round")),
        patience_(setup.settings->has("deadline") ? setup.settings->time("deadline") : kNever) {}

  Task<> run() override {
    while (true) {
      const Time deadline = later(now(), patience_);
      for (const DeviceId client : draw_clients(per_round_)) {
        ask(client, {.kind = MessageKind::kGlobalModel, .parts = {packed(model_)}});
      }
      RunningMean mean;
      while (const std::optional<Reply> reply = co_await next_reply(deadline)) {
        if (reply->message) mean.add(reply->message->part(), reply->message->fields.at(0));
      }
      hang_up();
      model_ = mean.value().value_or(model_);
      co_await finish_round();
    }
  }

 private:
  int per_round_;
  Time patience_;
};

class FedAvgClient final : public Device {
 public:
  using Device::Device;

  Task<std::optional<Message>> serve(Contact contact, Message request) override {
    if (request.kind != MessageKind::kGlobalModel)
      co_return co_await Device::serve(contact, request);
    if (profile().examples() == 0) co_return std::nullopt;
    Optimizer fresh(train_settings().rule);
    const Weights trained =
        co_await train(request.part(), fresh, train_settings().epochs * steps_per_epoch());
    const Message update{
        MessageKind::kUpdate, {static_cast<double>(profile().examples())}, {packed(trained)}};
    co_return update;
  }
};

void check_clients(const Settings& settings, const StrategyScope& scope) {
  if (settings.is("clients_per_round", "all")) return;
  if (settings.count("clients_per_round") <= scope.devices) return;
  settings.fail("clients_per_round",
                "is more than the " + std::to_string(scope.devices) + " clients");
}

}  // namespace

void add_fedavg(StrategyRegistry& registry) {
  registry.add(
      {.name = "fedavg",
       .summary = "In each round the server sends its model to some clients. Each trains it for "
                  "train.epochs with a fresh optimizer and uploads it. The server keeps the mean, "
                  "weighted by examples.",
       .source = "McMahan et al., Communication-efficient learning of deep networks from "
                 "decentralized data, AISTATS 2017",
       .parameters = {{"clients_per_round",
                       Type::kInteger,
                       "all",
                       "Drawn anew each round, without replacement.",
                       kCount,
                       {"all"}},
                      {"deadline", Type::kTime, kUnset,
                       "The round ends after this long, with the uploads that have arrived.",
                       kPositive}}},
      {.make_device = make<FedAvgClient>(),
       .make_server = make<FedAvgServer>(),
       .check = check_clients,
       .is_evaluated = false,
       .uses_epochs = true});
}

}  // namespace starling
