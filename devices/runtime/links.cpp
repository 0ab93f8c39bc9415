#include "devices/runtime/links.h"

#include <algorithm>

namespace starling {

class Links::Requests final : public OpenRequests {
 public:
  Requests(Links& links, DeviceId from)
      : links_(&links),
        from_(from),
        inbox_(std::make_shared<Inbox>(*links.services_->scheduler, "a reply")) {}

  void ask(DeviceId peer, const Message& request) override {
    links_->request(from_, peer, request, inbox_);
  }
  Task<std::optional<Reply>> next_reply(Time deadline) override {
    std::optional<WaitingReply> waiting = co_await inbox_->pop(deadline);
    if (!waiting) co_return std::nullopt;
    co_return std::move(*waiting).take(*links_->services_->population);
  }
  void hang_up(DeviceId peer) override { links_->close(from_, peer, "hung_up"); }

 private:
  Links* links_;
  DeviceId from_;
  std::shared_ptr<Inbox> inbox_;
};

std::unique_ptr<OpenRequests> Links::open_requests(DeviceId from) {
  return std::make_unique<Requests>(*this, from);
}

void Links::request(DeviceId from, DeviceId to, const Message& message,
                    std::shared_ptr<Inbox> inbox) {
  if (!services_->presence->is_online(from) || !services_->presence->is_online(to)) {
    inbox->push({{to, std::nullopt}});
    return;
  }
  const Edge edge = std::minmax(from, to);
  boost::intrusive_ptr<Session>& session = sessions_[edge];
  if (!session) {
    session =
        new Session(*services_, {edge.first, edge.second, services_->scheduler->now(), kNever},
                    [this, from, to] { close(from, to, "ended"); });
    sessions_[{edge.second, edge.first}] = session;
  }
  used_.insert(edge);
  session->request(from == edge.first ? 0 : 1, message, std::move(inbox));
}

void Links::close(DeviceId one, DeviceId other, std::string_view cause) {
  const auto link = sessions_.extract({one, other});
  if (link.empty()) return;
  sessions_.erase({other, one});
  link.mapped()->close(cause);
}

void Links::close_those_of(DeviceId id) {
  while (true) {
    const auto link = sessions_.lower_bound({id, kNobody});
    if (link == sessions_.end() || link->first.first != id) return;
    close(id, link->first.second, "offline");
  }
}

}  // namespace starling
