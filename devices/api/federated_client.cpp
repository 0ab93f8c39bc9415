#include "devices/api/federated_client.h"

#include <algorithm>
#include <ranges>

#include <boost/scope/defer.hpp>

#include "devices/privacy/masked_upload.h"

namespace starling {

Task<std::optional<Message>> FederatedClient::serve(Contact contact, Message request) {
  if (choices().secure_aggregation) {
    if (std::optional<Message> answer = answer_about_keys(*this, session_of_keys_, request))
      co_return answer;
  }
  if (request.as<ResultRequest>()) co_return co_await undelivered_result();
  if (request.kind != MessageKind::kGlobalModel) co_return co_await Device::serve(contact, request);
  undelivered_.reset();
  ++open_trainings_;
  const boost::scope::defer_guard<std::function<void()>> close_training(
      [this] { --open_trainings_; });
  std::optional<Message> upload = co_await train_for(std::move(contact), std::move(request));
  if (upload && keeps_results_) undelivered_ = std::make_unique<Message>(*upload);
  co_return upload;
}

Task<std::optional<Message>> FederatedClient::undelivered_result() {
  // Training that waits for something else than the processor is looked at again and again.
  while (open_trainings_ > 0) co_await pause(busy_until_ > now() ? busy_until_ - now() : kSecond);
  co_return undelivered_ ? std::optional(*undelivered_) : std::nullopt;
}

Task<std::optional<Message>> FederatedClient::train_for(Contact contact, Message request) {
  LocalRound round{.request = request.expect<TrainingRequest>(), .message = &request};
  const std::optional<protection::Masking> masking = masking_for(request);
  if (profile().examples() == 0 || !can_rebuild(round) ||
      (choices().secure_aggregation && !masking))
    co_return std::nullopt;
  std::optional<LazyNumber> loss;
  if (choices().selection.wants_losses)
    loss = co_await measure_root_mean_square_loss(round.request.model);
  round.steps = steps_in_time(contact, round.request);
  round.lr = lr_in(round.request.round);
  if (round.steps == 0) co_return std::nullopt;

  const std::int64_t counted = tally().steps;
  optimizer_ = optimizer_for(round.request.round);
  LocalOutcome outcome = co_await train_locally(round, optimizer_);
  optimizer_ = optimizer_for(round.request.round);  // Its state would only take up memory.
  if (tally().steps == counted) count_steps(outcome.steps);
  outcome.trained = as_model(outcome.trained, round.request.model);
  if (!private_parameters().empty()) model_ = outcome.trained;
  co_await after_training(round, outcome.trained);
  for (ModelChange& extra : outcome.extras) extra.takes_feedback = false;
  Message upload = upload_of(round,
                             {static_cast<double>(profile().examples()),
                              train_settings().rule.effective_steps(
                                  has_read_private_number() ? round.steps : outcome.steps),
                              {outcome.trained - round.request.model},
                              std::move(outcome.extras)},
                             masking);
  if (loss) request_number(upload.lazy_fields.emplace_back(*loss));
  co_return upload;
}

Optimizer FederatedClient::optimizer_for(std::int64_t round) const {
  return Optimizer(train_settings().rule.in_round(round));
}

bool FederatedClient::can_rebuild(const LocalRound& round) {
  const int changes = round.message->parts.front().changes_sent;
  if (changes > 0 && last_round_heard_ < round.request.round - changes) return false;
  last_round_heard_ = round.request.round;
  return true;
}

std::optional<protection::Masking> FederatedClient::masking_for(const Message& request) {
  if (!choices().secure_aggregation) return std::nullopt;
  const MaskingOrder order = request.expect<MaskedTrainingRequest>().order;
  if (order.session != session_of_keys_) return std::nullopt;
  return protection::Masking{.range = choices().secure_aggregation->range,
                             .scale = order.scale,
                             .rounds_towards_zero = privacy().level == Privacy::Level::kClient,
                             .rounding_key = draw_key("rounding"),
                             .masks = masks_of(order.session, id(), order.neighbours),
                             .cuts_off = choices().secure_aggregation->cuts_off};
}

Task<LocalOutcome> FederatedClient::train_locally(LocalRound round, Optimizer fresh) {
  const LocalTrainingOptions options = training_options(round);
  const Weights trained = co_await train(round.request.model, fresh, round.steps, options);
  co_return LocalOutcome{trained, round.steps};
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): an override may wait, and needs copies.
Task<> FederatedClient::after_training(LocalRound /*round*/, Weights /*trained*/) { co_return; }

Message FederatedClient::upload_of(const LocalRound& round, TrainingResult result,
                                   const std::optional<protection::Masking>& masking) {
  // An upload that the server never takes must leave no trace in the next one.
  std::map<int, Weights> errors = codec_errors();
  const std::optional<Weights> unmasked =
      masking ? std::optional(result.change.numbers) : std::nullopt;
  masking_ = masking ? &*masking : nullptr;
  Message upload = pack_result(round, std::move(result));
  masking_ = nullptr;
  errors.swap(codec_errors());
  if ((masking || privacy().level == Privacy::Level::kClient) && upload.parts.size() != 1)
    throw std::invalid_argument(
        "it uploads further vectors, but privacy and secure aggregation protect only its change");
  upload.is_for_a_noisy_sum = privacy().level == Privacy::Level::kClient;
  upload.on_accepted = [self = std::weak_ptr(self_), errors, unmasked](Message accepted) {
    const std::shared_ptr<FederatedClient*> alive = self.lock();
    if (!alive) return;
    (*alive)->codec_errors() = errors;
    (*alive)->undelivered_.reset();
    if (unmasked) accepted.parts.front().numbers = *unmasked;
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
    return time_for(gradients_in(steps), request.model.size) <= left;
  };
  return static_cast<std::int64_t>(std::ranges::partition_point(counts, is_in_time) -
                                   counts.begin());
}

}  // namespace starling
