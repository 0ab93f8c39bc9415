// Public API.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "devices/federation/client_pool.h"

namespace starling {

/// Chooses whom a server asks to train. As it stands, it draws them uniformly.
class ClientSelector {
 public:
  explicit ClientSelector(Server& server) : server_(&server) {}
  virtual ~ClientSelector() = default;

  /// Up to `count` clients that can be asked. It may take time, to ask clients about themselves.
  virtual Task<std::vector<DeviceId>> choose(int count);
  /// The weight of a chosen client's change in a synchronous server's mean. A selector that favours
  /// large clients must not weight them by their examples as well.
  virtual double weight_of(double examples) const { return examples; }

 protected:
  Server& server() const { return *server_; }

 private:
  Server* server_;
};

/// A device with a pool of clients and a selector. A federated strategy adds one or more to a run.
/// Its run() goes on from time 0 until the run stops. A server that is itself a client acts in
/// serve() instead.
class Server : public Device, public SelfDriven {
 public:
  explicit Server(const DeviceSetup& setup);

  ClientPool& pool() { return pool_; }
  const ClientPool& pool() const { return pool_; }
  /// How many rounds it has finished.
  std::int64_t round() const { return round_; }
  /// By when an answer to a question that is asked now must come: its strategy's `deadline` from
  /// now.
  Time deadline_from_now() const;

  Task<> run() override { co_return; }
  /// The model that it has for one client. See SynchronousStrategy::has_several_models.
  virtual Weights model_for(DeviceId /*client*/) const { return model_; }

  /// Asks its selector.
  Task<std::vector<DeviceId>> choose_clients(int count);
  /// Null until clients have been chosen.
  const ClientSelector* selector() const { return selector_.get(); }
  /// Counts a round, which may evaluate the model or stop the run.
  Task<> finish_round();

 private:
  ClientPool pool_;
  const Strategy* strategy_;
  std::unique_ptr<ClientSelector> selector_;
  std::int64_t round_ = 0;
};

/// The catalog's entry for a server with a loop of its own.
template <std::derived_from<Server> ServerKind, class ClientKind>
Strategy looping_strategy(const ServerLoopStrategy& traits = {}) {
  return {.make_device = make<ClientKind>(),
          .make_server = make<ServerKind>(),
          .kind = traits,
          .is_evaluated = false,
          .uses_epochs = true};
}

/// A maker for Strategy::make_selector.
template <std::derived_from<ClientSelector> Kind>
auto select_by() {
  return [](Server& server) { return std::make_unique<Kind>(server); };
}

}  // namespace starling
