#include "devices/federation/client_pool.h"

#include <algorithm>

namespace starling {

void Questions::ask(DeviceId client, const Message& question) {
  if (silent_.insert(client).second) requests_->ask(client, question);
}

Task<std::vector<Reply>> Questions::answers(Time deadline) {
  std::vector<Reply> answers;
  while (!silent_.empty()) {
    std::optional<Reply> reply = co_await requests_->next_reply(deadline);
    if (!reply) break;
    silent_.erase(reply->from);
    if (reply->message) answers.push_back(std::move(*reply));
  }
  for (const DeviceId client : std::exchange(silent_, {})) requests_->hang_up(client);
  co_return answers;
}

bool ClientPool::can_ask(DeviceId client) const {
  return !asked_.contains(client) && std::ranges::binary_search(*ids_, client) &&
         link_->is_online(client);
}

Task<std::vector<DeviceId>> ClientPool::draw(int count) {
  const RandomKey key = server_->draw_key("clients");
  while (true) {
    std::vector<DeviceId> drawn = draw_now(count, key);
    if (!drawn.empty() || !asked_.empty()) co_return drawn;
    co_await link_->wait_for_any_to_return();
  }
}

Task<> ClientPool::wait_until_any_can_be_asked() {
  while (asked_.empty() && !is_any_online(ids())) co_await link_->wait_for_any_to_return();
}

bool ClientPool::is_any_online(const std::vector<DeviceId>& devices) const {
  return std::ranges::any_of(devices, [this](DeviceId device) { return link_->is_online(device); });
}

/// It goes through one shuffle of all the clients, so that strategies which differ in whom they can
/// ask still draw mostly the same ones. Where nearly all are busy or offline that would be long,
/// and the rest are then drawn from a list of those that are not.
std::vector<DeviceId> ClientPool::draw_now(int count, RandomKey key) {
  if (2 * open_requests() > size() && askable().ids.size() <= 1 && count > 0) return askable().ids;
  const std::int64_t most_tries = std::min<std::int64_t>(size(), 1024 + (32 * std::int64_t{count}));
  Random random(key);
  std::vector<DeviceId> drawn;
  LazyShuffle all(size());
  for (std::int64_t tries = 0; tries < most_tries && std::ssize(drawn) < count; ++tries) {
    const DeviceId client = ids()[all.next(random)];
    if (can_ask(client)) drawn.push_back(client);
  }
  if (std::ssize(drawn) >= count || most_tries == size()) return drawn;

  const std::set<DeviceId> taken(drawn.begin(), drawn.end());
  const std::vector<DeviceId>& rest = askable().ids;
  LazyShuffle few(static_cast<int>(rest.size()));
  for (std::size_t tries = 0; tries < rest.size() && std::ssize(drawn) < count; ++tries) {
    const DeviceId client = rest[few.next(random)];
    if (!taken.contains(client)) drawn.push_back(client);
  }
  return drawn;
}

const ClientPool::Askable& ClientPool::askable() {
  if (askable_) return *askable_;
  askable_.emplace();
  for (const DeviceId client : ids()) update_askable(client);
  return *askable_;
}

void ClientPool::note_change(DeviceId client) {
  update_askable(client);
  for (const auto& hear : watchers_) hear(client);
}

void ClientPool::update_askable(DeviceId client) {
  if (!askable_) return;
  auto& [listed, place_of] = *askable_;
  if (can_ask(client)) {
    if (place_of.emplace(client, listed.size()).second) listed.push_back(client);
  } else if (place_of.contains(client)) {
    const std::size_t place = place_of.at(client);
    place_of[listed[place] = listed.back()] = place;
    listed.pop_back();
    place_of.erase(client);
  }
}

void ClientPool::ask(DeviceId client, const Message& request) {
  if (!asked_.emplace(client, server_->now()).second)
    throw std::invalid_argument("a client was asked again before it replied");
  note_change(client);
  if (amendments_.empty()) {
    requests_->ask(client, request);
    return;
  }
  Message amended = request;
  for (const auto& amend : amendments_) amend(client, amended);
  requests_->ask(client, amended);
}

Task<std::optional<Reply>> ClientPool::next_reply(Time deadline) {
  if (asked_.empty()) co_return std::nullopt;
  std::optional<Reply> reply = co_await requests_->next_reply(deadline);
  if (!reply) co_return std::nullopt;
  const Time asked_at = asked_.extract(reply->from).mapped();
  note_change(reply->from);
  for (const auto& hear : listeners_) hear(*reply, server_->now() - asked_at);
  co_return reply;
}

void ClientPool::hang_up() {
  for (const auto& [client, asked_at] : std::exchange(asked_, {})) {
    requests_->hang_up(client);
    note_change(client);
    for (const auto& hear : listeners_) hear({client, std::nullopt}, server_->now() - asked_at);
  }
  requests_ = link_->open_requests(server_->id());
}

Task<std::vector<Reply>> ClientPool::gather(std::vector<DeviceId> clients, Message question,
                                            Time deadline) {
  Questions questions = open_questions();
  for (const DeviceId client : clients) questions.ask(client, question);
  co_return co_await questions.answers(deadline);
}

}  // namespace starling
