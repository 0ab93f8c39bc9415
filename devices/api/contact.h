// Public API.
#pragma once

#include <algorithm>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <optional>
#include <utility>

#include "devices/api/outbox.h"
#include "devices/messaging/messages.h"

namespace starling {
namespace detail {

template <class Answer>
std::optional<Answer> answer_as(std::optional<Message>&& answer) {
  if constexpr (std::same_as<Answer, Message>) {
    return std::move(answer);
  } else {
    if (!answer) return std::nullopt;
    if (std::same_as<Answer, ModelOffer> && answer->is<ModelAnswer>())
      answer->kind = kKindOf<Answer>;
    return answer->template as<Answer>();
  }
}

STARLING_BEGIN_TASK_TEMPLATE
template <class Answer>
Task<std::optional<Answer>> ask_for(Task<std::optional<Message>> exchange) {
  co_return answer_as<Answer>(co_await exchange);
}
STARLING_END_TASK_TEMPLATE

}  // namespace detail

/// Await it to send an offer, and to get the peer's.
template <class Answer>
struct [[nodiscard]] Swap {
  bool await_ready() const { return false; }
  bool await_suspend(std::coroutine_handle<> task) {
    return link->offer(side, std::move(offer), task);
  }
  std::optional<Answer> await_resume() { return detail::answer_as<Answer>(link->take_offer(side)); }
  operator Task<std::optional<Answer>>() && { return task_of(std::move(*this)); }

  boost::intrusive_ptr<Connection> link;
  int side = 0;
  Message offer;
};

/// One device's end of a link to a peer. Both ends learn of a lost message at the moment when it
/// would have arrived, so no wait here needs a timeout.
class Contact {
 public:
  Contact(boost::intrusive_ptr<Connection> connection, int side, Outbox& outbox)
      : connection_(std::move(connection)), outbox_(&outbox), side_(side) {}

  DeviceId peer_id() const { return connection_->id(1 - side_); }
  /// What the peer said of itself in its greeting.
  const Profile& peer() const { return connection_->peer_of(side_); }
  /// When this device expects it to end, which is exact unless `contacts.duration_known` says
  /// otherwise. It is kNever on a permanent link, and if the device has nothing to go by.
  Time end() const { return connection_->end(side_); }
  /// Whether something that starts now and takes `span` is over by that end.
  bool fits(Time span) const { return connection_->lasts_for(side_, span); }
  bool is_open() const { return fits(0); }

  /// How long a message would take each way, if the link were free. See Outbox::outline_of.
  Time time_to_send(const Message& message) const { return time_to_send(message.packet().bytes); }
  Time time_to_receive(const Message& message) const {
    return time_to_receive(message.packet().bytes);
  }
  Time time_to_send(std::int64_t bytes) const { return connection_->transfer_time(side_, bytes); }
  Time time_to_receive(std::int64_t bytes) const {
    return connection_->transfer_time(1 - side_, bytes);
  }
  /// The same if both sides send it at once. On a radio they share the channel.
  Time time_to_swap(const Message& message) const {
    return time_to_swap(time_to_send(message), time_to_receive(message));
  }
  Time time_to_swap(Time out, Time back) const {
    return connection_->is_half_duplex() ? later(out, back) : std::max(out, back);
  }

  // These are no coroutines. Each packs its argument before anything waits, so that may be a
  // temporary.

  /// Has the peer serve a request. Empty if it refuses, a message is lost, or the contact ends.
  template <MessageStruct Answer, MessageStruct Request>
  Task<std::optional<Answer>> ask(const Request& request) const {
    return detail::ask_for<Answer>(ask(outbox_->pack(request)));
  }
  /// Sends an offer and waits for the peer's. Empty if that is lost, cut or of another kind. A peer
  /// that makes none answers with its model, once it has nothing else to do here.
  template <MessageStruct Offer>
  Swap<Offer> swap(const Offer& offer) const {
    return {connection_, side_, outbox_->pack(offer)};
  }

  /// The same two for messages that are already packed. They give an answer of any kind.
  Task<std::optional<Message>> ask(Message request) const {
    return connection_->ask(side_, std::move(request));
  }
  Swap<Message> swap(Message offer) const { return {connection_, side_, std::move(offer)}; }

 private:
  boost::intrusive_ptr<Connection> connection_;
  Outbox* outbox_;
  int side_;
};

}  // namespace starling
