#include "devices/server.h"

#include <algorithm>
#include "devices/runtime/links.h"

namespace starling {
namespace {

std::shared_ptr<Inbox> new_inbox(const Services& services) {
  return std::make_shared<Inbox>(*services.scheduler, "a client's reply");
}

}  // namespace

Server::Server(const DeviceSetup& setup) : Device(setup), inbox_(new_inbox(services())) {}

const std::vector<DeviceId>& Server::clients() const { return *services().clients; }

int Server::client_count() const { return static_cast<int>(clients().size()); }

const Profile& Server::profile_of(DeviceId client) const {
  return services().links->profile_of(client);
}

Task<std::vector<DeviceId>> Server::draw_clients(int count) {
  Presence& presence = *services().presence;
  const RandomKey key = draw_key("clients");
  while (true) {
    // Enough of one shuffle that `count` are left without those that cannot be asked.
    std::vector<DeviceId> drawn = Random(key).sample(
        client_count(),
        std::min(client_count(), count + open_requests() + presence.offline_count()));
    for (DeviceId& client : drawn) client = clients()[client];
    std::erase_if(drawn, [&](DeviceId client) {
      return asked_.contains(client) || !presence.is_online(client);
    });
    drawn.resize(std::min<std::size_t>(drawn.size(), count));
    if (!drawn.empty() || !asked_.empty()) co_return drawn;
    co_await presence.wait_for_return();
  }
}

void Server::ask(DeviceId client, const Message& request) {
  if (!asked_.insert(client).second)
    throw std::invalid_argument("a client was asked again before it replied");
  services().links->request(id(), client, request, inbox_);
}

Task<std::optional<Reply>> Server::next_reply(Time deadline) {
  if (asked_.empty()) co_return std::nullopt;
  std::optional<Reply> reply = co_await inbox_->pop(deadline);
  if (reply) asked_.erase(reply->from);
  if (reply && reply->message && reply->message->on_accepted)
    reply->message->on_accepted(*reply->message);
  co_return reply;
}

void Server::hang_up() {
  services().links->close_those_of(id());
  inbox_ = new_inbox(services());
  asked_.clear();
}

Task<> Server::finish_round() {
  ++round_;
  services().finish_round();
  co_await services().scheduler->take_turn();  // A run that stops here starts nothing more.
}

}  // namespace starling
