#include <cmath>
#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"
#include "devices/strategies/federated/proximal.h"

namespace starling {
namespace {

/// Keeps some clients training at all times. An update's staleness t is how often the model changed
/// while it was being made, and its weight is s(t) = (1 + t)^-exponent. Each change is a round.
class AsynchronousServer : public Server {
 public:
  using Server::Server;

  Task<> run() override {
    pool().on_each_return([this](DeviceId client) {
      if (sent_.contains(client)) pool().ask(client, pack(ResultRequest{}));
    });
    while (true) {
      // Results that are collected from clients that have come back may take it past its limit.
      const int free = parameters_.concurrency.value_or(pool().size()) - pool().open_requests();
      std::vector<DeviceId> idle;
      if (free > 0) idle = co_await choose_clients(free);
      for (const DeviceId client : idle) {
        sent_[client] = {round(), model_};
        pool().ask(client, pack(TrainingRequest{.round = round(), .model = model_}));
      }
      const std::optional<Reply> reply = co_await pool().next_reply();
      // There is none if its selector chose nobody.
      if (!reply || take(*reply)) co_await finish_round();
    }
  }

 protected:
  /// Returns whether the model changed.
  virtual bool absorb(const Weights& start, const Weights& change, double weight) = 0;

 private:
  struct Sent {
    std::int64_t round = 0;
    Weights model;
    bool was_cut_off = false;
  };

  /// Returns whether that ends a round.
  bool take(const Reply& reply) {
    if (reply.message) {
      const Sent sent = std::move(sent_.extract(reply.from).mapped());
      const std::int64_t staleness = round() - sent.round;
      failures_ = 0;
      note({.event = "applied", .staleness = staleness});
      return absorb(sent.model, reply.message->expect<TrainingResult>().change.numbers,
                    std::pow(1 + staleness, -parameters_.staleness_exponent));
    }
    // A client that has gone offline trains on, and its result is collected when it is back.
    if (pool().can_ask(reply.from)) {
      sent_.erase(reply.from);
    } else if (!std::exchange(sent_.at(reply.from).was_cut_off, true)) {
      return false;
    }
    // As in a synchronous round, one in which nobody answers still counts.
    return ++failures_ % pool().size() == 0;
  }

  AsynchronousParameters parameters_{settings()};
  std::map<DeviceId, Sent> sent_;
  int failures_ = 0;
};

/// x ← (1 - a) x + a y, where y is the client's model and a = alpha s(t).
class FedAsyncServer final : public AsynchronousServer {
 public:
  using AsynchronousServer::AsynchronousServer;

 private:
  bool absorb(const Weights& start, const Weights& change, double weight) override {
    const double share = settings().number("alpha") * weight;
    const Weights mixed = combine({{1 - share, model_}, {share, start}, {share, change}});
    model_ = has_statistics(mixed)
                 ? with_statistics(mixed, combine({{1 - share, model_}, {share, start + change}}))
                 : mixed;
    return true;
  }
};

class FedAsyncClient final : public FederatedClient {
 public:
  using FederatedClient::FederatedClient;

 private:
  LocalTrainingOptions training_options(const LocalRound& round) override {
    if (!settings().has("rho")) return {};
    return pulled_towards(round.request.model, settings().number("rho"));
  }
};

/// x ← x + server_lr Σ s(t_k) Δ_k / K, once K updates have come. A stale change would overshoot a
/// running statistic, so those become the mean of the clients' own, weighted by s(t_k).
class FedBuffServer final : public AsynchronousServer {
 public:
  using AsynchronousServer::AsynchronousServer;

 private:
  bool absorb(const Weights& start, const Weights& change, double weight) override {
    buffer_.add(weight * change);
    if (has_statistics(start)) trained_models_.add(start + change, weight);
    if (buffer_.count() < settings().count("buffer")) return false;
    model_ = combine({{1, model_}, {settings().number("server_lr"), *buffer_.take()}});
    if (const std::optional<Weights> average = trained_models_.take())
      model_ = with_statistics(model_, *average);
    return true;
  }

  Aggregator buffer_{choices().aggregator};
  Aggregator trained_models_{choices().aggregator};
};

template <class ServerKind, class ClientKind = FederatedClient>
Strategy asynchronous(const AsynchronousStrategy& traits = {}) {
  return {.make_device = make<ClientKind>(),
          .make_server = make<ServerKind>(),
          .kind = traits,
          .is_evaluated = false,
          .uses_epochs = true,
          .may_keep_optimizer = true,
          .sharing = {.client_parameters = {"rho"}}};
}

}  // namespace

void add_asynchronous_federated(StrategyRegistry& registry) {
  using enum Type;
  const Schema common = AsynchronousParameters::schema();
  registry.add({"fedasync",
                "The server mixes each client's model into its own as it arrives, less so the "
                "staler it is. Each is a round.",
                "Xie, Koyejo and Gupta, Asynchronous federated optimization, 2019",
                common + Schema{{"alpha", kNumber, "0.6", "The share of a fresh model.", kShare},
                                {"rho", kNumber, kUnset,
                                 "As in the paper, a client's loss gains rho/2 times its squared "
                                 "distance from the model that it got."}}},
               asynchronous<FedAsyncServer, FedAsyncClient>());
  registry.add(
      {"fedbuff",
       "The server gathers changes as they arrive, weighted by staleness, and adds their mean when "
       "it has enough. That is a round.",
       "Nguyen et al., Federated learning with buffered asynchronous aggregation, AISTATS 2022",
       common + aggregator_parameter() +
           Schema{{"buffer", kInteger, "10", "The changes that it waits for.", kCount},
                  {"server_lr", kNumber, "1", "Multiplies their mean.", kPositive}}},
      asynchronous<FedBuffServer>(
          {[](const Settings& settings) { return settings.count("buffer"); }}));
}

}  // namespace starling
