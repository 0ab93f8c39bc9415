#include "devices/runtime/session.h"

#include <algorithm>
#include <utility>

namespace starling {

Reply WaitingReply::take(Population& population) && {
  if (unconfirmed && population.at(reply.from).life() == life_of_sender)
    population.at(reply.from).acknowledge(*unconfirmed, *reply.message);
  return std::move(reply);
}

Greeting::Greeting(const Participant& sender) {
  Message message{.kind = kind_named("greeting"), .fields = sender.profile().to_fields()};
  packet = message.packet();
  if (const ModelSpace& space = *sender.model().space; space.pack_messages)
    message = PackedMessage(message, space).unpack();
  as_received = Profile::from_fields(message.fields, sender.profile().label_counts.size());
  as_received.shows_labels = sender.profile().shows_labels;
}

Session::Session(Services& services, const Encounter& encounter, const Callback<>& on_idle)
    : services_(&services),
      sides_{{{encounter.a, *services.population}, {encounter.b, *services.population}}},
      encounter_(encounter),
      by_radio_(encounter.end != kNever && services.network->radio() != nullptr),
      on_idle_(on_idle),
      link_(services.network->open(
          encounter.a, encounter.b,
          {&sides_[0].entry.record.bytes_sent, &sides_[1].entry.record.bytes_sent}, by_radio_)) {
  for (Side& side : sides_) {
    services.ledger->open(side.entry, encounter, side.id);
    if (encounter.end != kNever) ++side.entry.pending;  // It waits for a greeting.
  }
}

void Session::greet(int from, boost::intrusive_ptr<const Greeting> greeting) {
  ++activities_;
  services_->network->send(link_, id(from), greeting->packet,
                           [this, to = 1 - from](bool intact) { on_greeting(to, intact); });
  sides_[1 - from].peer = std::move(greeting);
}

void Session::on_greeting(int to, bool intact) {
  prefetch(sides_[to].device.get(), kUsualDeviceBytes);
  prefetch(*sides_[to].peer);
  if (intact) {
    --sides_[to].entry.pending;
    start(to);
  } else {
    decline(to, "no_greeting");
    finish(to);
  }
  release();
}

void Session::decline(int side, const char* reason) {
  Side& ungreeted = sides_[side];
  ungreeted.device->note({"declined", reason});
  ungreeted.entry.has_declined = true;
  ungreeted.entry.declined_for = reason;
  --ungreeted.entry.pending;
}

void Session::start_without_greeting() {
  for (const int side : {0, 1}) {
    sides_[side].peer = new Greeting(device(1 - side).profile(), {});
    start(side);
  }
}

void Session::start(int side) {
  sides_[side].is_greeted = true;
  ++activities_;
  ++sides_[side].entry.pending;
  services_->scheduler->spawn(id(side), play_contact(this, side), &sides_[side].entry);
}

void Session::end_task(int side) {
  --sides_[side].entry.pending;
  release();
  book_if_over();
}

/// A task may compute on after the link has closed, and its steps still belong to this contact.
void Session::book_if_over() {
  if (open_ || sides_[0].entry.pending > 0 || sides_[1].entry.pending > 0) return;
  for (Side& side : sides_) services_->ledger->close(side.entry);
}

Task<> Session::play_contact(Held self, int side) {
  try {
    co_await self->sides_[side].device->on_contact(self->contact_of(side));
    self->finish(side);
  } catch (const Halted&) {
    self->sides_[side].entry.fail("unfinished", "halted");
  }
  self->end_task(side);
}

void Session::finish(int side) {
  sides_[side].is_done = true;
  answer_offers(side);
}

void Session::close(std::string_view cause) {
  if (!std::exchange(open_, false)) return;
  cause_of_closing_ = cause;
  services_->network->close(link_);
  while (!requests_.empty()) settle(requests_.front().exchange, std::nullopt);
  for (const int number : {0, 1}) {
    Side& side = sides_[number];
    side.sent.clear();
    services_->scheduler->wake(side.waits_for_offer);
    if (encounter_.end != kNever && !side.is_greeted && !side.is_done)
      decline(number, side.peer ? "no_greeting" : "connecting");
  }
  book_if_over();
}

const Profile& Session::peer_of(int side) const {
  if (!sides_[side].is_greeted)
    throw std::runtime_error("the peer's profile is unknown: no greeting has arrived");
  return sides_[side].peer->as_received;
}

Time Session::end(int side) const {
  return services_->contact_ends->expected_end(encounter_, id(side), services_->scheduler->now());
}

bool Session::lasts_for(int side, Time span) const {
  return open_ && later(services_->scheduler->now(), span) <= end(side);
}

Time Session::transfer_time(int from, std::int64_t bytes) const {
  return services_->network->free_transfer_time(id(from), id(1 - from), bytes, by_radio_);
}

void Session::request(int from, Message message, std::shared_ptr<Inbox> inbox) {
  const std::uint32_t exchange = ++last_exchange_;
  requests_.push_back({exchange, from, std::move(inbox)});
  sides_[from].entry.has_begun = true;
  ++sides_[from].entry.pending;
  if (!open_) settle(exchange, std::nullopt);
  send(from, std::move(message), Purpose::kRequest, exchange);
}

Task<std::optional<Message>> Session::ask(int from, Message request) {
  const Held alive(this);
  const auto inbox = std::allocate_shared<Inbox>(detail::RecyclingAllocator<Inbox>(),
                                                 *services_->scheduler, "a reply");
  this->request(from, std::move(request), inbox);
  std::optional<WaitingReply> waiting = co_await inbox->pop();
  co_return waiting ? std::move(*waiting).take(*services_->population).message : std::nullopt;
}

Task<> Session::serve(Held self, int side, std::uint32_t exchange, Message request) {
  try {
    Device& server = *self->sides_[side].device;
    std::optional<Message> reply =
        co_await server.serve(self->contact_of(side), std::move(request));
    self->send(side, reply ? std::move(*reply) : server.pack(Refusal{}), Purpose::kReply, exchange);
  } catch (const Halted&) {
    self->sides_[side].entry.fail("unfinished", "halted");
  }
  self->end_task(side);
}

void Session::settle(std::uint32_t exchange, std::optional<Message> reply,
                     std::shared_ptr<const Message::Unconfirmed> unconfirmed) {
  const auto request = std::ranges::find(requests_, exchange, &OpenRequest::exchange);
  invariant(request != requests_.end(), "each request ends in exactly one reply");
  Ledger::Entry& entry = sides_[request->asker].entry;
  --entry.pending;
  if (!open_) entry.fail("cut", cause_of_closing_);
  const int peer = 1 - request->asker;
  request->inbox->push({{id(peer), std::move(reply)}, std::move(unconfirmed), device(peer).life()});
  requests_.erase(request);
}

bool Session::offer(int from, Message&& message, std::coroutine_handle<> task) {
  Side& side = sides_[from];
  side.entry.has_begun = true;
  send(from, std::move(message), Purpose::kOffer);
  if (!open_ || !side.offers.empty()) return false;
  services_->scheduler->wait(side.waits_for_offer, "a peer's model").await_suspend(task);
  return true;
}

std::optional<Message> Session::take_offer(int side) {
  Side& own = sides_[side];
  std::optional<Message> theirs;
  if (own.offers.empty()) {
    own.entry.fail("cut", cause_of_closing_);
    return theirs;
  }
  if (own.offers.front().has_come) {
    theirs.emplace(std::move(own.offers.front().parcel.open(*own.device)));
  } else {
    own.entry.fail("lost");
  }
  own.offers.pop_front();
  return theirs;
}

void Session::answer_offers(int side) {
  Side& own = sides_[side];
  for (; !own.offers.empty(); own.offers.pop_front()) {
    own.entry.has_served = true;
    send(side,
         own.offers.front().has_come ? own.device->pack(ModelAnswer{own.device->model()})
                                     : own.device->pack(Refusal{}),
         Purpose::kAnswer);
  }
}

void Session::send(int from, Message&& message, Purpose purpose, std::uint32_t exchange) {
  if (!open_) return;
  ++activities_;
  const InFlight& sent =
      sides_[from].sent.emplace_back(std::move(message), device(from), purpose, exchange);
  services_->network->send(link_, id(from), sent.parcel.packet(),
                           [this, from](bool intact) { on_arrival(from, intact); });
}

void Session::on_arrival(int from, bool intact) {
  prefetch(*this);
  Side& receiver = sides_[1 - from];
  detail::RecycledList<InFlight>& sent = sides_[from].sent;
  InFlight& arrived = sent.front();
  __builtin_prefetch(
      services_->ledger->memory_of(receiver.id).data());  // The contact may be about to end.
  prefetch<Participant>(*receiver.device);
  // A strategy's own members begin there.
  __builtin_prefetch(reinterpret_cast<const char*>(receiver.device.get()) + sizeof(Device));
  __builtin_prefetch(receiver.peer.get());
  arrived.parcel.prefetch();
  const Purpose purpose = arrived.purpose;
  const bool is_refused = (purpose == Purpose::kReply || purpose == Purpose::kAnswer) &&
                          arrived.parcel.packet().kind == detail::kKindOf<Refusal>;
  arrived.has_come = intact && !is_refused;
  if (purpose == Purpose::kOffer || purpose == Purpose::kAnswer) {
    receiver.offers.splice(receiver.offers.end(), sent, sent.begin());
    services_->scheduler->wake(receiver.waits_for_offer);
    if (purpose == Purpose::kOffer && receiver.is_done) answer_offers(1 - from);
  } else {
    deliver(1 - from, arrived, intact);
    sent.pop_front();
  }
  release();
}

void Session::deliver(int to, InFlight& arrived, bool intact) {
  if (!arrived.has_come) {
    const int asker = arrived.purpose == Purpose::kRequest ? 1 - to : to;
    sides_[asker].entry.fail(intact ? "refused" : "lost");
    return settle(arrived.exchange, std::nullopt);
  }
  Message& message = arrived.parcel.open(device(to));
  if (arrived.purpose == Purpose::kReply)
    return settle(arrived.exchange, std::move(message), arrived.parcel.unconfirmed());
  ++activities_;
  Ledger::Entry& entry = sides_[to].entry;
  entry.has_served = true;
  ++entry.pending;
  services_->scheduler->spawn(id(to), serve(this, to, arrived.exchange, std::move(message)),
                              &entry);
}

void Session::release() {
  invariant(activities_ > 0, "only what has begun at a contact can end");
  if (--activities_ > 0 || !open_) return;
  const Held alive(this);  // Whoever hears of it lets go of it.
  close("ended");
  on_idle_();
}

}  // namespace starling
