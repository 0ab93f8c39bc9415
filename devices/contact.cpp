#include "devices/contact.h"

#include "devices/runtime/session.h"

namespace starling {

DeviceId Contact::peer_id() const { return session_->id(1 - side_); }

const Profile& Contact::peer() const { return session_->greeting_to(side_); }

Time Contact::end() const { return session_->end(); }

bool Contact::fits(Time span) const {
  return session_->is_open() && later(session_->services().scheduler->now(), span) <= end();
}

Time Contact::time_to_send(const Message& message) const {
  return session_->free_transfer_time(side_, message);
}

Time Contact::time_to_receive(const Message& message) const {
  return session_->free_transfer_time(1 - side_, message);
}

Task<std::optional<Message>> Contact::ask(Message request) const {
  const auto inbox = std::make_shared<Inbox>(*session_->services().scheduler, "a reply");
  session_->request(side_, request, inbox);
  std::optional<Reply> reply = co_await inbox->pop();
  co_return reply ? std::move(reply->message) : std::nullopt;
}

Task<std::optional<Message>> Contact::swap(Message offer) const {
  offer.kind = MessageKind::kSwapOffer;
  std::optional<Reply> reply = co_await session_->offer(side_, std::move(offer)).pop();
  co_return reply ? std::move(reply->message) : std::nullopt;
}

}  // namespace starling
