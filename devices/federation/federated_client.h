// Public API.
#pragma once

#include "devices/federation/round_protocol.h"

namespace starling {

/// What a server sends to have a client train.
struct TrainingRequest {
  static constexpr std::string_view kName = "global_model";
  std::int64_t round = 0;
  double finish_by = -1;  ///< The time by which the upload should have arrived; below 0 for none.
  Weights model;          ///< See SynchronousStrategy::sends_model.
  std::vector<ModelChange> extras;  ///< Whatever else the strategy needs.
  std::vector<Tensor> tensors;

  void write_to(auto& writer) const {
    writer.write(round);
    writer.write(finish_by);
    if (model.value) writer.write(model);
    writer.write(extras);
    writer.write(tensors);
  }
  void read_from(detail::MemberReader& reader) {
    reader.read(round);
    reader.read(finish_by);
    if (reader.has_more_in(detail::Section::kParts)) reader.read(model);
    reader.read(extras);
    reader.read(tensors);
  }
};

/// What the client sends back.
struct TrainingResult {
  static constexpr std::string_view kName = "update";
  double examples = 0;
  double effective_steps = 0;  ///< See UpdateRule::effective_steps.
  ModelChange change;          ///< It is empty if the request had no model.
  std::vector<ModelChange> extras;
  std::vector<Tensor> tensors;
  std::vector<double> numbers;

  void write_to(auto& writer) const {
    writer.write(examples);
    writer.write(effective_steps);
    if (change.numbers.value) writer.write(change);
    writer.write(extras);
    writer.write(tensors);
    writer.write(numbers);
  }
  void read_from(detail::MemberReader& reader) {
    reader.read(examples);
    reader.read(effective_steps);
    if (reader.has_more_in(detail::Section::kParts)) reader.read(change);
    reader.read(extras);
    reader.read(tensors);
    reader.read(numbers);
  }
};

/// Asks a client that has come back online for the result that it could not deliver.
struct ResultRequest {
  static constexpr std::string_view kName = "result_request";
};

/// One client's part in one round.
struct LocalRound {
  TrainingRequest request;           ///< If it came without a model, it has the client's own.
  std::int64_t steps = 0;            ///< That it has time for.
  double lr = 0;                     ///< With the schedule's factor for the round.
  const Message* message = nullptr;  ///< The request as it came.
  const Contact* server = nullptr;   ///< The link on which it came.
};

/// What came of a client's training in one round.
struct LocalOutcome {
  Weights trained;
  std::int64_t steps = 0;
  std::vector<ModelChange> extras;  ///< For the TrainingResult.
  std::vector<Tensor> tensors;      ///< The same.
  std::vector<double> numbers;      ///< The same.
  std::optional<Weights> start;     ///< What its change is from, if not the request's model.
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
  /// What it trains on, if not the task's loss. `partial_work` plans by its FLOPs.
  virtual BoundFunction objective(const LocalRound& /*round*/) { return {}; }
  virtual LocalTrainingOptions training_options(const LocalRound& round) {
    return {.objective = objective(round)};
  }
  /// All of a round's training. `fresh` is an optimizer at the round's rate, which is new unless
  /// train.keep_optimizer is set.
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
  std::int64_t steps_in_time(const LocalRound& round);
  Optimizer optimizer_of_round(std::int64_t round);
  Message upload_of(const LocalRound& round, TrainingResult result);
  void on_reply_taken(const Message& reply) final;

  bool keeps_results_;
  bool is_evaluated_;
  int open_trainings_ = 0;
  std::unique_ptr<Message> undelivered_;
  std::unique_ptr<Optimizer> kept_optimizer_;
  std::vector<std::unique_ptr<ClientHalf>> halves_;
};

}  // namespace starling
