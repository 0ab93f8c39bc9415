#include "devices/runtime/session.h"

#include <algorithm>
#include <utility>

namespace starling {
namespace {

Message refusal() { return {.kind = MessageKind::kRefusal}; }

}  // namespace

Greeting::Greeting(const Profile& profile) {
  const Message message{.kind = MessageKind::kGreeting, .fields = profile.to_fields()};
  as_received = Profile::from_fields(message.fields, profile.label_counts.size());
  packet = message.packet();
}

Session::Session(Services& services, DeviceId first, DeviceId second, Time end,
                 std::function<void()> on_idle)
    : services_(&services),
      sides_{side_of(first), side_of(second)},
      end_(end),
      on_idle_(std::move(on_idle)),
      link_(services.network->open(first, second)) {}

Session::Side Session::side_of(DeviceId id) const {
  return {id, services_->population->share(id), {*services_->scheduler, "a peer's model"}};
}

void Session::greet(int from, boost::intrusive_ptr<const Greeting> greeting) {
  ++activities_;
  services_->network->send(link_, id(from), greeting->packet,
                           [this, to = 1 - from](bool intact) { on_greeting(to, intact); });
  sides_[1 - from].peer = std::move(greeting);
}

void Session::on_greeting(int to, bool intact) {
  if (intact) {
    start(to);
  } else {
    sides_[to].device->note({"declined", "no_greeting"});
    finish(to);
  }
  release();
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
  services_->scheduler->spawn(id(side), play_contact(this, side));
}

Task<> Session::play_contact(Held self, int side) {
  try {
    co_await self->sides_[side].device->on_contact(self->contact_of(side));
    self->finish(side);
  } catch (const Halted&) {  // NOLINT(bugprone-empty-catch): it only ends the task.
  }
  self->release();
}

void Session::finish(int side) {
  sides_[side].is_done = true;
  answer_offers(side);
}

void Session::close() {
  if (!std::exchange(open_, false)) return;
  services_->network->close(link_);
  while (!requests_.empty()) settle(requests_.front().exchange, std::nullopt);
  for (Side& side : sides_) {
    side.sent.clear();
    side.swaps.close();
    if (end_ != kNever && !side.is_greeted && !side.is_done)
      side.device->note({"declined", "no_greeting"});
  }
}

const Profile& Session::peer_of(int side) const {
  if (!sides_[side].is_greeted)
    throw std::runtime_error("the peer's profile is unknown: no greeting has arrived");
  return sides_[side].peer->as_received;
}

bool Session::lasts_for(Time span) const {
  return open_ && later(services_->scheduler->now(), span) <= end_;
}

Time Session::transfer_time(int from, std::int64_t bytes) const {
  return services_->network->free_transfer_time(id(from), id(1 - from), bytes);
}

void Session::request(int from, Message message, std::shared_ptr<Inbox> inbox) {
  const std::uint32_t exchange = ++last_exchange_;
  requests_.push_back({exchange, from, std::move(inbox)});
  if (!open_) settle(exchange, std::nullopt);
  send(from, std::move(message), Purpose::kRequest, exchange);
}

Task<std::optional<Message>> Session::ask(int from, Message request) {
  const Held alive(this);
  const auto inbox = std::allocate_shared<Inbox>(detail::RecyclingAllocator<Inbox>(),
                                                 *services_->scheduler, "a reply");
  this->request(from, std::move(request), inbox);
  std::optional<Reply> reply = co_await inbox->pop();
  co_return reply ? std::move(reply->message) : std::nullopt;
}

Task<> Session::serve(Held self, int side, std::uint32_t exchange, Message request) {
  try {
    std::optional<Message> reply =
        co_await self->sides_[side].device->serve(self->contact_of(side), std::move(request));
    self->send(side, reply ? std::move(*reply) : refusal(), Purpose::kReply, exchange);
  } catch (const Halted&) {  // NOLINT(bugprone-empty-catch): it only ends the task.
  }
  self->release();
}

void Session::settle(std::uint32_t exchange, std::optional<Message> reply) {
  const auto request = std::ranges::find(requests_, exchange, &OpenRequest::exchange);
  request->inbox->push({id(1 - request->asker), std::move(reply)});
  requests_.erase(request);
}

Task<std::optional<Message>> Session::swap(int from, Message offer) {
  const Held alive(this);
  send(from, std::move(offer), Purpose::kOffer);
  std::optional<std::optional<Message>> theirs = co_await sides_[from].swaps.pop();
  if (!theirs || !*theirs) co_return std::nullopt;
  (*theirs)->complete_from(device(from).model());
  co_return std::move(*theirs);
}

void Session::answer_offers(int side) {
  Device& device = *sides_[side].device;
  while (!sides_[side].swaps.is_empty()) {
    const bool came_intact = sides_[side].swaps.try_pop()->has_value();
    send(side, came_intact ? device.pack(ModelAnswer{device.model()}) : refusal(),
         Purpose::kAnswer);
  }
}

void Session::send(int from, Message&& message, Purpose purpose, std::uint32_t exchange) {
  if (!open_) return;
  ++activities_;
  const InFlight& sent = sides_[from].sent.emplace_back(std::move(message), purpose, exchange);
  services_->network->send(link_, id(from), sent.parcel.packet(),
                           [this, from](bool intact) { on_arrival(from, intact); });
}

void Session::on_arrival(int from, bool intact) {
  const int to = 1 - from;
  InFlight& arrived = sides_[from].sent.front();
  const Purpose purpose = arrived.purpose;
  const std::uint32_t exchange = arrived.exchange;
  const bool is_refused = (purpose == Purpose::kReply || purpose == Purpose::kAnswer) &&
                          arrived.parcel.packet().kind == MessageKind::kRefusal;
  std::optional<Message> message;
  if (intact && !is_refused) message = std::move(arrived.parcel).open(device(to));
  sides_[from].sent.pop_front();

  if (purpose == Purpose::kOffer || purpose == Purpose::kAnswer) {
    sides_[to].swaps.push(std::move(message));
    if (purpose == Purpose::kOffer && sides_[to].is_done) answer_offers(to);
  } else if (purpose == Purpose::kRequest && message) {
    ++activities_;
    services_->scheduler->spawn(id(to), serve(this, to, exchange, std::move(*message)));
  } else {
    settle(exchange, std::move(message));
  }
  release();
}

void Session::release() {
  if (--activities_ > 0 || !open_) return;
  const Held alive(this);  // Whoever hears of it lets go of it.
  close();
  on_idle_();
}

}  // namespace starling
