#include "devices/api/federated_client.h"

#include <algorithm>
#include <ranges>

namespace starling {

Task<std::optional<Message>> FederatedClient::serve(Contact contact, Message request) {
  if (request.kind != MessageKind::kGlobalModel) co_return co_await Device::serve(contact, request);
  LocalRound round{.request = request.expect<TrainingRequest>(), .message = &request};
  round.steps = steps_in_time(contact, round.request);
  round.lr = lr_in(round.request.round);
  if (profile().examples() == 0 || round.steps == 0) co_return std::nullopt;

  UpdateRule rule = train_settings().rule;
  rule.lr = round.lr;
  rule.schedule = {};
  LocalOutcome outcome = co_await train_locally(round, Optimizer(rule));
  if (!private_parameters().empty()) model_ = outcome.trained;
  co_await after_training(round, outcome.trained);
  co_return upload_of(round, {static_cast<double>(profile().examples()),
                              rule.effective_steps(outcome.steps),
                              {outcome.trained - round.request.model},
                              std::move(outcome.extras)});
}

Task<LocalOutcome> FederatedClient::train_locally(LocalRound round, Optimizer fresh) {
  const LocalTrainingOptions options = training_options(round);
  const Weights trained = co_await train(round.request.model, fresh, round.steps, options);
  co_return LocalOutcome{trained, round.steps};
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): an override may wait, and needs copies.
Task<> FederatedClient::after_training(LocalRound /*round*/, Weights /*trained*/) { co_return; }

Message FederatedClient::upload_of(const LocalRound& round, TrainingResult result) {
  // An upload that the server never takes must leave no trace in the next one.
  std::map<int, Weights> errors = codec_errors();
  Message upload = pack_result(round, std::move(result));
  errors.swap(codec_errors());
  upload.on_accepted = [self = std::weak_ptr(self_), errors](const Message& accepted) {
    const std::shared_ptr<FederatedClient*> alive = self.lock();
    if (!alive) return;
    (*alive)->codec_errors() = errors;
    (*alive)->on_result_accepted(accepted);
  };
  return upload;
}

std::int64_t FederatedClient::steps_in_time(const Contact& contact,
                                            const TrainingRequest& request) const {
  if (request.finish_by < 0) return steps_wanted();
  const Message upload =
      outline_of(TrainingResult{.change = {request.model}, .extras = request.extras});
  const Time left = static_cast<Time>(request.finish_by) - now() - contact.time_to_send(upload);
  const auto counts = std::views::iota(std::int64_t{1}, steps_wanted() + 1);
  const auto is_in_time = [&](std::int64_t steps) {
    return time_for(steps, request.model.size) <= left;
  };
  return static_cast<std::int64_t>(std::ranges::partition_point(counts, is_in_time) -
                                   counts.begin());
}

}  // namespace starling
