// Public API.
#pragma once

#include "devices/federation/round_protocol.h"

namespace starling {

/// What a server sends to have a client train.
struct TrainingRequest {
  static constexpr std::string_view kName = "global_model";
  std::int64_t round = 0;
  double finish_by = -1;  ///< The time by which the upload should have arrived; below 0 for none.
  Weights model;
  std::vector<ModelChange> extras;  ///< Whatever else the strategy needs.
};

/// What the client sends back.
struct TrainingResult {
  static constexpr std::string_view kName = "update";
  double examples = 0;
  double effective_steps = 0;  ///< See UpdateRule::effective_steps.
  ModelChange change;
  std::vector<ModelChange> extras;
};

/// Asks a client that has come back online for the result that it could not deliver.
struct ResultRequest {
  static constexpr std::string_view kName = "result_request";
};

/// One client's part in one round.
struct LocalRound {
  TrainingRequest request;
  std::int64_t steps = 0;            ///< That it has time for.
  double lr = 0;                     ///< With the schedule's factor for the round.
  const Message* message = nullptr;  ///< The request as it came.
};

/// What came of a client's training in one round.
struct LocalOutcome {
  Weights trained;
  std::int64_t steps = 0;
  std::vector<ModelChange> extras;  ///< For the TrainingResult.
};

/// Trains the model that its server sends, with a fresh optimizer, and returns the change.
///
/// A client lives for the whole run, so its members are what it keeps between rounds. If its
/// strategy has private parameters, it keeps the trained model as `model_`, and those parameters of
/// it complete the next model that comes. Its own `optimizer_` too is new in each round, at that
/// round's rate.
class FederatedClient : public Device {
 public:
  explicit FederatedClient(const DeviceSetup& setup);

  Task<std::optional<Message>> serve(Contact contact, Message request) override;

 protected:
  virtual std::int64_t steps_wanted() const { return steps_in_a_round(); }
  /// How many gradients a round of this many steps computes. `partial_work` plans by it.
  virtual std::int64_t gradients_in(std::int64_t steps) const { return steps; }
  virtual LocalTrainingOptions training_options(const LocalRound& /*round*/) { return {}; }
  /// All of a round's training. `fresh` is an optimizer at the round's rate.
  virtual Task<LocalOutcome> train_locally(LocalRound round, Optimizer fresh);
  /// Runs after the training and before the upload, to keep, measure or log something.
  virtual Task<> after_training(LocalRound round, Weights trained);
  /// An override changes `result`, and passes it on.
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  virtual Message pack_result(const LocalRound& /*round*/, TrainingResult result) {
    return pack(result);
  }
  /// Runs once the server has taken a result, with what it decoded. An upload may be lost or turned
  /// away, so state that the server mirrors must change here.
  virtual void on_result_accepted(const Message& /*result*/) {}

  /// The rate of a round, by the schedule.
  double lr_in(std::int64_t round) const { return train_settings().rule.in_round(round).lr; }
  /// A new one, at the rate of that round.
  Optimizer optimizer_for(std::int64_t round) const;

 private:
  Task<std::optional<Message>> train_for(Contact contact, Message request);
  /// Waits for the training that is going on, if any.
  Task<std::optional<Message>> undelivered_result();
  std::int64_t steps_in_time(const Contact& contact, const TrainingRequest& request) const;
  Message upload_of(const LocalRound& round, TrainingResult result);
  void on_reply_taken(const Message& reply) final;

  bool keeps_results_;
  int open_trainings_ = 0;
  std::unique_ptr<Message> undelivered_;
  std::vector<std::unique_ptr<ClientHalf>> halves_;
};

}  // namespace starling
