// Public API.
#pragma once

#include "devices/api/federated_client.h"
#include "devices/api/server.h"

namespace starling {

class NoisySum;
class SecureSum;
class SharedCopy;

/// Synchronous rounds. As it stands it is FedAvg: x ← x + Σ n_k Δ_k / Σ n_k over the clients k that
/// answer, where n_k counts k's examples. Other synchronous strategies override its steps.
class SynchronousServer : public Server {
 public:
  static Schema parameters();

  explicit SynchronousServer(const DeviceSetup& setup);
  ~SynchronousServer() override;

  /// Plays and finishes one round after another.
  Task<> run() override;

 protected:
  /// Chooses clients, invites them, gathers their results and advances the model.
  Task<> play_round();

  /// How many uploads a round waits for.
  virtual int answers_wanted() const;
  /// The weight of a client's change in the mean. A TrainingResult comes with it as its `examples`.
  virtual double weight_of(double examples) const { return selector()->weight_of(examples); }
  /// Sends a round's request to its clients. An override changes the request, or sends each its
  /// own.
  virtual void invite(const std::vector<DeviceId>& clients, TrainingRequest request);
  /// Reads an upload. Override it only if clients send something else than a TrainingResult. Under
  /// privacy for clients or secure aggregation it is not called, and `changes_` gets only the mean.
  virtual void take_upload(DeviceId client, const Message& upload) {
    add_result(client, upload.expect<TrainingResult>());
  }
  virtual void add_result(DeviceId /*client*/, const TrainingResult& result) {
    changes_.add(result.change.numbers, result.examples);
  }
  /// Runs once a round's results are in. An override may wait, as advance() may not.
  virtual Task<> conclude_round();
  /// Ends a round in which some result came, with the aggregate of `changes_`.
  virtual void advance(const Weights& change) { model_ = add_change(model_, change); }

  Aggregator changes_{choices().aggregator};

 private:
  std::map<DeviceId, double> weights_of(const std::vector<DeviceId>& clients) const;
  void gather_upload(DeviceId client, Message upload);
  void take_noisy_sum(int uploads);

  bool has_momentum_;
  bool has_overrun_period_ = false;
  std::unique_ptr<NoisySum> noisy_sum_;
  std::unique_ptr<SecureSum> secure_sum_;
  std::unique_ptr<SharedCopy> shared_copy_;
};

/// How many uploads a round waits for, by `clients_per_round` or `fraction`.
int size_of_a_round(const Settings& settings, int clients);
/// The chance that Poisson selection takes a client, where a round is to have `wanted` of them.
double poisson_share(const Server& server, int wanted);
/// Why the sampling of clients does not add to their privacy under these settings. It is empty if
/// it does.
std::string obstacle_to_amplification(const Settings& settings, const SharedChoices& choices,
                                      const Privacy& privacy);

/// Refuses a count of clients that is more than there are.
void check_client_count(const Settings& settings, const char* key, const StrategyScope& scope);

void check_synchronous(const Settings& settings, const StrategyScope& scope);
PassingModels models_of_a_round(const Settings& settings, int clients);

/// The catalog's entry for a synchronous strategy. Declare it with SynchronousServer::parameters().
template <class ServerKind = SynchronousServer, class ClientKind = FederatedClient>
Strategy synchronous_strategy() {
  return {.make_device = make<ClientKind>(),
          .make_server = make<ServerKind>(),
          .check = check_synchronous,
          .is_evaluated = false,
          .uses_epochs = true,
          .passing_models = models_of_a_round,
          .takes_only_the_mean = std::same_as<ServerKind, SynchronousServer>};
}

}  // namespace starling
