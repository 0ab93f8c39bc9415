#include "devices/server.h"

#include "devices/runtime/server_links.h"
#include "devices/runtime/services.h"

namespace starling {
namespace {

std::shared_ptr<Inbox> new_inbox(const Services& services) {
  return std::make_shared<Inbox>(*services.scheduler, "a client's reply");
}

}  // namespace

Server::Server(const DeviceSetup& setup) : Device(setup), inbox_(new_inbox(services())) {}

int Server::client_count() const { return static_cast<int>(services().links->clients().size()); }

std::vector<DeviceId> Server::draw_clients(int count) {
  std::vector<DeviceId> drawn = Random(draw_key("clients")).sample(client_count(), count);
  for (DeviceId& client : drawn) client = services().links->clients()[client];
  return drawn;
}

void Server::ask(DeviceId client, const Message& request) {
  ++open_requests_;
  services().links->request(*this, client, request, inbox_);
}

Task<std::optional<Reply>> Server::next_reply(Time deadline) {
  if (open_requests_ == 0) co_return std::nullopt;
  std::optional<Reply> reply = co_await inbox_->pop(deadline);
  if (reply) --open_requests_;
  co_return reply;
}

void Server::hang_up() {
  services().links->close_all();
  inbox_ = new_inbox(services());
  open_requests_ = 0;
}

Task<> Server::finish_round() {
  services().finish_round();
  co_await services().scheduler->sleep_until(now());  // A run that stops here starts nothing more.
}

}  // namespace starling
