#include "devices/runtime/session.h"

#include <utility>

namespace starling {
namespace {

constexpr const char* kSwapWait = "a peer's model";

std::optional<Message> unless_refused(std::optional<Message> message) {
  if (message && message->kind == MessageKind::kRefusal) message.reset();
  return message;
}

}  // namespace

Session::Session(Services& services, std::shared_ptr<Device> first, std::shared_ptr<Device> second,
                 Time end, std::function<void()> on_idle)
    : services_(&services),
      sides_{Side{.device = std::move(first), .swaps = Inbox(*services.scheduler, kSwapWait)},
             Side{.device = std::move(second), .swaps = Inbox(*services.scheduler, kSwapWait)}},
      end_(end),
      on_idle_(std::move(on_idle)),
      link_(services.network->open(id(0), id(1))) {}

void Session::greet() {
  for (const int from : {0, 1}) {
    Message greeting{.kind = MessageKind::kGreeting,
                     .fields = sides_.at(from).device->profile().to_fields()};
    send(from, std::move(greeting), [this, to = 1 - from](const std::optional<Message>& message) {
      if (message) {
        start(to, Profile::from_fields(message->fields,
                                       sides_.at(to).device->profile().label_counts.size()));
      } else {
        sides_.at(to).device->note({"declined", "no_greeting"});
        finish(to);
      }
    });
  }
}

void Session::start_without_greeting() {
  for (const int side : {0, 1}) start(side, sides_.at(1 - side).device->profile());
}

void Session::start(int side, Profile peer) {
  sides_.at(side).peer = std::move(peer);
  spawn(side, [this, side]() -> Task<> {
    const Contact contact(shared_from_this(), side);
    co_await sides_.at(side).device->on_contact(contact);
    finish(side);
  });
}

void Session::finish(int side) {
  sides_.at(side).done = true;
  answer_offers(side);
}

void Session::close() {
  if (!std::exchange(open_, false)) return;
  const auto alive = shared_from_this();  // The link's messages may be all that hold this.
  services_->network->close(link_);
  while (!requests_.empty()) settle(requests_.begin()->first, std::nullopt);
  for (Side& side : sides_) {
    side.swaps.close();
    if (end_ != kNever && !side.peer && !side.done) side.device->note({"declined", "no_greeting"});
  }
}

const Profile& Session::greeting_to(int side) const {
  const std::optional<Profile>& peer = sides_.at(side).peer;
  if (!peer) throw std::runtime_error("the peer's profile is unknown: no greeting has arrived");
  return *peer;
}

Time Session::free_transfer_time(int from, const Message& message) const {
  return services_->network->free_transfer_time(id(from), id(1 - from), message.packet().bytes);
}

void Session::request(int from, const Message& message, const std::shared_ptr<Inbox>& inbox) {
  const std::uint32_t exchange = ++last_exchange_;
  requests_[exchange] = {from, inbox};
  if (!open_) settle(exchange, std::nullopt);
  send(from, message, [this, exchange, to = 1 - from](std::optional<Message> request) {
    if (!request) {
      settle(exchange, std::nullopt);
      return;
    }
    spawn(to, [this, exchange, to, request = std::move(*request)]() mutable {
      return serve(to, exchange, std::move(request));
    });
  });
}

Task<> Session::serve(int side, std::uint32_t exchange, Message request) {
  const Contact contact(shared_from_this(), side);
  const std::optional<Message> reply =
      co_await sides_.at(side).device->serve(contact, std::move(request));
  send(side, reply.value_or(Message{.kind = MessageKind::kRefusal}),
       [this, exchange](std::optional<Message> message) { settle(exchange, std::move(message)); });
}

void Session::settle(std::uint32_t exchange, std::optional<Message> reply) {
  const OpenRequest request = std::move(requests_.extract(exchange).mapped());
  request.inbox->push({id(1 - request.asker), unless_refused(std::move(reply))});
}

Inbox& Session::offer(int from, Message message) {
  send(from, std::move(message), [this, to = 1 - from](std::optional<Message> offer) {
    sides_.at(to).swaps.push({id(1 - to), std::move(offer)});
    if (sides_.at(to).done) answer_offers(to);
  });
  return sides_.at(from).swaps;
}

void Session::answer_offers(int side) {
  Device& device = *sides_.at(side).device;
  while (const std::optional<Reply> offer = sides_.at(side).swaps.try_pop()) {
    const Message answer = offer->message ? Message{.kind = MessageKind::kSwapAnswer,
                                                    .parts = {device.packed(device.model())}}
                                          : Message{.kind = MessageKind::kRefusal};
    send(side, answer, [this, side](std::optional<Message> message) {
      sides_.at(1 - side).swaps.push({id(side), unless_refused(std::move(message))});
    });
  }
}

void Session::send(int from, Message message, Delivery deliver) {
  if (!open_) return;
  ++activities_;
  const Packet packet = message.packet();
  services_->network->send(link_, id(from), packet,
                           [self = shared_from_this(), decoded = std::move(message).received(),
                            deliver = std::move(deliver)](bool intact) mutable {
                             deliver(intact ? std::optional(std::move(decoded)) : std::nullopt);
                             self->release();
                           });
}

void Session::spawn(int side, std::function<Task<>()> task) {
  ++activities_;
  services_->scheduler->spawn(id(side),
                              [self = shared_from_this(), task = std::move(task)]() -> Task<> {
                                co_await unless_halted(task());
                                self->release();
                              });
}

void Session::release() {
  if (--activities_ > 0 || !open_) return;
  close();
  on_idle_();
}

}  // namespace starling
