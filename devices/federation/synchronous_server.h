// Public API.
#pragma once

#include "devices/federation/federated_client.h"
#include "devices/federation/round_parameters.h"
#include "devices/federation/server.h"

namespace starling {

/// Synchronous rounds. As it stands it is FedAvg: x ← x + Σ n_k Δ_k / Σ n_k over the clients k that
/// answer, where n_k counts k's examples. Other synchronous strategies override its steps.
class SynchronousServer : public Server {
 public:
  static Schema parameters();

  explicit SynchronousServer(const DeviceSetup& setup);

  /// Plays and finishes one round after another.
  Task<> run() override;

  const RoundParameters& round_parameters() const { return parameters_; }
  /// How many uploads a round waits for.
  virtual int answers_wanted() const { return parameters_.size(pool().size()); }

 protected:
  /// Chooses clients, invites them, gathers their results and advances the model.
  Task<> play_round();

  /// The weight of a client's change in the mean. A TrainingResult comes with it as its `examples`.
  virtual double weight_of(double examples) const { return selector()->weight_of(examples); }
  /// Sends a round's request to its clients. An override changes the request, or sends each its
  /// own.
  virtual void invite(const std::vector<DeviceId>& clients, TrainingRequest request);
  /// Reads an upload. Override it only if clients send something else than a TrainingResult. Under
  /// any RoundSum but the plain one it is not called, and `changes_` gets only the mean.
  virtual void take_upload(DeviceId client, const Message& upload) {
    add_result(client, upload.expect<TrainingResult>());
  }
  virtual void add_result(DeviceId /*client*/, const TrainingResult& result) {
    if (sends_model_) changes_.add(result.change.numbers, result.examples);
    if (!result.tensors.empty()) uploads_.push_back(result.tensors);
  }
  /// Runs once a round's results are in. An override may wait, as advance() may not.
  virtual Task<> conclude_round();
  /// Ends a round in which some result came, with the aggregate of `changes_`.
  virtual void advance(const Weights& change) { model_ = add_change(model_, change); }

  /// The tensor at that place in each of this round's results.
  std::vector<Tensor> uploaded(std::size_t place) const;

  Aggregator changes_{choices().aggregator};
  std::vector<Tensor> tensors_;  ///< They go with each request.

 private:
  class PlainSum;

  RoundParameters parameters_;
  bool sends_model_;
  std::vector<std::vector<Tensor>> uploads_;
  std::unique_ptr<RoundSum> sum_;
  std::unique_ptr<Downlink> downlink_;  ///< Null if the model travels whole.
};

/// The catalog's entry for a synchronous strategy. Declare it with SynchronousServer::parameters().
template <class ServerKind = SynchronousServer, class ClientKind = FederatedClient>
Strategy synchronous_strategy(const SynchronousStrategy& traits = {}) {
  return {.make_device = make<ClientKind>(),
          .make_server = make<ServerKind>(),
          .kind = traits,
          .is_evaluated = traits.has_several_models || !traits.sends_model,
          .uses_epochs = true,
          .may_keep_optimizer = !traits.sends_sub_models,
          .takes_only_the_mean = std::same_as<ServerKind, SynchronousServer>};
}

}  // namespace starling
