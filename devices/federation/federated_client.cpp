#include "devices/federation/federated_client.h"

#include <algorithm>
#include <ranges>

#include <boost/scope/defer.hpp>

namespace starling {

FederatedClient::FederatedClient(const DeviceSetup& setup)
    : Device(setup),
      keeps_results_(setup.its_server.is_asynchronous),
      is_evaluated_(setup.strategy->is_evaluated) {
  if (setup.its_server.choices == nullptr) return;
  for (const auto& make_half : setup.its_server.choices->make_client_halves)
    halves_.push_back(make_half());
}

Task<std::optional<Message>> FederatedClient::serve(Contact contact, Message request) {
  for (const std::unique_ptr<ClientHalf>& half : halves_) {
    if (std::optional<Message> answer = half->answer(*this, request)) co_return answer;
  }
  if (request.is<ResultRequest>()) co_return co_await undelivered_result();
  if (!request.is<TrainingRequest>()) co_return co_await Device::serve(contact, request);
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
  while (open_trainings_ > 0) co_await pause(busy_until() > now() ? busy_until() - now() : kSecond);
  co_return undelivered_ ? std::optional(*undelivered_) : std::nullopt;
}

Task<std::optional<Message>> FederatedClient::train_for(Contact contact, Message request) {
  LocalRound round{
      .request = request.expect<TrainingRequest>(), .message = &request, .server = &contact};
  const bool has_model = bool(round.request.model.value);
  if (!has_model) round.request.model = model_;
  if (profile().examples() == 0) co_return std::nullopt;
  for (const std::unique_ptr<ClientHalf>& half : halves_) {
    if (!half->join(request)) co_return std::nullopt;
  }
  std::optional<LazyNumber> loss;
  if (choices().selection.wants_losses)
    loss = co_await measure_root_mean_square_loss(round.request.model);
  round.lr = lr_in(round.request.round);
  round.steps = steps_in_time(round);
  if (round.steps == 0) co_return std::nullopt;

  const std::int64_t counted = tally().steps;
  optimizer_ = optimizer_of_round(round.request.round);
  LocalOutcome outcome = co_await train_locally(round, optimizer_);
  optimizer_ = optimizer_for(round.request.round);  // Its state would only take up memory.
  if (tally().steps == counted) count_steps(outcome.steps);
  outcome.trained = as_model(outcome.trained, round.request.model);
  if (!private_parameters().empty() || (!has_model && is_evaluated_)) model_ = outcome.trained;
  co_await after_training(round, outcome.trained);
  for (ModelChange& extra : outcome.extras) extra.takes_feedback = false;
  TrainingResult result{
      static_cast<double>(profile().examples()),
      train_settings().rule.effective_steps(safeguard().knows_secrets(*this) ? round.steps
                                                                             : outcome.steps),
      {has_model ? outcome.trained - outcome.start.value_or(round.request.model) : Weights()},
      std::move(outcome.extras),
      std::move(outcome.tensors),
      std::move(outcome.numbers)};
  if (!has_model && !result.extras.empty())
    throw std::invalid_argument("where no model travels, a client can upload only tensors");
  Message upload = upload_of(round, std::move(result));
  if (loss) request_number(upload.lazy_fields.emplace_back(*loss));
  co_return upload;
}

Optimizer FederatedClient::optimizer_for(std::int64_t round) const {
  return Optimizer(train_settings().rule.in_round(round));
}

Optimizer FederatedClient::optimizer_of_round(std::int64_t round) {
  if (!train_settings().keeps_optimizer) return optimizer_for(round);
  if (!kept_optimizer_) kept_optimizer_ = std::make_unique<Optimizer>(train_settings().rule);
  return kept_optimizer_->in_round(round);
}

Task<LocalOutcome> FederatedClient::train_locally(LocalRound round, Optimizer fresh) {
  const LocalTrainingOptions options = training_options(round);
  const Weights trained = co_await train(round.request.model, fresh, round.steps, options);
  co_return LocalOutcome{trained, round.steps};
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): an override may wait, and needs copies.
Task<> FederatedClient::after_training(LocalRound /*round*/, Weights /*trained*/) { co_return; }

Message FederatedClient::upload_of(const LocalRound& round, TrainingResult result) {
  Message upload =
      pack_reply(*round.message, [&] { return pack_result(round, std::move(result)); });
  for (const std::unique_ptr<ClientHalf>& half : halves_) half->check(upload);
  return upload;
}

void FederatedClient::on_reply_taken(const Message& reply) {
  undelivered_.reset();
  on_result_accepted(reply);
}

std::int64_t FederatedClient::steps_in_time(const LocalRound& round) {
  const TrainingRequest& request = round.request;
  if (request.finish_by < 0) return steps_wanted();
  const Message upload =
      outline_of(TrainingResult{.change = {request.model}, .extras = request.extras});
  const Time left =
      static_cast<Time>(request.finish_by) - now() - round.server->time_to_send(upload);
  const BoundFunction planned = objective(round);
  const auto counts = std::views::iota(std::int64_t{1}, steps_wanted() + 1);
  const auto is_in_time = [&](std::int64_t steps) {
    return time_for(gradients_in(steps), request.model.size, planned) <= left;
  };
  return static_cast<std::int64_t>(std::ranges::partition_point(counts, is_in_time) -
                                   counts.begin());
}

}  // namespace starling
