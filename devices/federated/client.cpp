#include "devices/federated/client.h"

#include <algorithm>
#include <ranges>

namespace starling {

Message Assignment::message(std::int64_t round, Time finish_by, std::vector<Message::Part> parts) {
  return {MessageKind::kGlobalModel,
          {static_cast<double>(round), finish_by == kNever ? -1 : static_cast<double>(finish_by)},
          std::move(parts)};
}

Task<std::optional<Message>> Client::serve(Contact contact, Message request) {
  if (request.kind != MessageKind::kGlobalModel) co_return co_await Device::serve(contact, request);
  const Assignment assignment{request, steps_in_time(contact, request)};
  if (profile().examples() == 0 || assignment.steps == 0) co_return std::nullopt;

  UpdateRule rule = train_settings().rule;
  rule.lr = lr(assignment);
  rule.schedule = {};
  Optimizer fresh(rule);
  const Tweaks changes = tweaks(assignment);
  const Weights trained = co_await train(assignment.model(), fresh, assignment.steps, changes);

  Message update{
      MessageKind::kUpdate,
      {static_cast<double>(profile().examples()), rule.effective_steps(assignment.steps)}};
  // An upload that the server never takes must leave no trace in the next one.
  std::map<int, Weights> errors = codec_errors();
  for (const Weights& part : upload(assignment, trained - assignment.model()))
    update.parts.push_back(packed_for_upload(part, static_cast<int>(update.parts.size())));
  errors.swap(codec_errors());
  update.on_accepted = [self = std::weak_ptr(self_), errors](const Message& accepted) {
    const std::shared_ptr<Client*> alive = self.lock();
    if (!alive) return;
    Client& client = **alive;
    client.codec_errors() = errors;
    client.on_upload_accepted({client.id(), accepted});
  };
  co_return update;
}

std::int64_t Client::steps_in_time(const Contact& contact, const Message& request) const {
  if (request.fields.at(1) < 0) return steps_wanted();
  const int size = request.part().size;
  const Message update{
      MessageKind::kUpdate, {0, 0}, std::vector(request.parts.size(), outline(size))};
  const Time left = static_cast<Time>(request.fields.at(1)) - now() - contact.time_to_send(update);
  const auto counts = std::views::iota(std::int64_t{1}, steps_wanted() + 1);
  return static_cast<std::int64_t>(
      std::ranges::partition_point(
          counts, [&](std::int64_t steps) { return time_for(steps, size) <= left; }) -
      counts.begin());
}

}  // namespace starling
