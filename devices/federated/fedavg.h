#pragma once

#include "devices/federated/client.h"
#include "devices/server.h"
#include "devices/strategy.h"

namespace starling {

/// Synchronous rounds. As it stands it is FedAvg: x ← x + Σ n_k Δ_k / Σ n_k over the clients k that
/// answer, where n_k counts k's examples. The other synchronous strategies override its steps.
class FedAvgServer : public Server {
 public:
  static Schema parameters();

  explicit FedAvgServer(const DeviceSetup& setup) : Server(setup), settings_(setup.settings) {}

  Task<> run() final;

 protected:
  /// What all of a round's clients get.
  virtual std::vector<Message::Part> announce() { return {packed(model_)}; }
  /// What one of them gets, if it is not that.
  virtual std::vector<Message::Part> tailor(DeviceId /*client*/, std::vector<Message::Part> parts) {
    return parts;
  }
  virtual void receive(const Update& update) { changes_.add(update.change(), update.examples()); }
  /// Ends a round in which some update came.
  virtual void advance(const Weights& change) { model_ = add_change(model_, change); }

  const Settings& settings() const { return *settings_; }

  Aggregator changes_{choices().aggregator};

 private:
  const Settings* settings_;
};

/// Refuses a count of clients that is more than there are.
void check_client_count(const Settings& settings, const char* key, const StrategyScope& scope);

void check_synchronous(const Settings& settings, const StrategyScope& scope);
PassingModels models_of_a_round(const Settings& settings, int clients);

/// The factory's entry for a synchronous strategy.
template <class ServerKind = FedAvgServer, class ClientKind = Client>
Strategy synchronous() {
  return {.make_device = make<ClientKind>(),
          .make_server = make<ServerKind>(),
          .check = check_synchronous,
          .is_evaluated = false,
          .uses_epochs = true,
          .passing_models = models_of_a_round};
}

}  // namespace starling
