#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "devices/runtime/parcel.h"
#include "devices/runtime/services.h"
#include "sim/engine/channel.h"

namespace starling {

/// A reply that waits to be taken.
struct WaitingReply {
  /// Acknowledges it to its sender, unless that has crashed since.
  Reply take(Population& population) &&;

  Reply reply;
  std::shared_ptr<const Message::Unconfirmed> unconfirmed;
  int life_of_sender = 0;
};

using Inbox = Channel<WaitingReply>;

/// What a device says of itself when a timed contact opens.
struct Greeting : boost::intrusive_ref_counter<Greeting, boost::thread_unsafe_counter> {
  explicit Greeting(const Participant& sender);
  /// On a permanent link nothing is sent, and the peer knows the profile whole.
  Greeting(Profile profile, Packet packet) : as_received(std::move(profile)), packet(packet) {}

  Profile as_received;
  Packet packet;
};

/// Everything that passes between two devices over one link. Whoever opens it holds it until it
/// is closed.
class Session final : public Connection, public detail::Recycled {
 public:
  /// `on_idle` runs once, when neither side has anything left to do here. The link is then closed.
  Session(Services& services, const Encounter& encounter, const Callback<>& on_idle);

  const Device& device(int side) const { return *sides_[side].device; }
  /// Sends one side's greeting, which starts the other's on_contact.
  void greet(int from, boost::intrusive_ptr<const Greeting> greeting);
  /// Starts both at once, as on a permanent link, where the sides already know each other.
  void start_without_greeting();
  /// Exactly one Reply comes to `inbox`.
  void request(int from, Message message, std::shared_ptr<Inbox> inbox);
  /// Cuts the link and ends every wait on it. `cause` is a literal, for the ledger.
  void close(std::string_view cause);

  DeviceId id(int side) const override { return sides_[side].id; }
  const Profile& peer_of(int side) const override;
  Time end(int side) const override;
  bool lasts_for(int side, Time span) const override;
  bool is_half_duplex() const override { return by_radio_; }
  Time transfer_time(int from, std::int64_t bytes) const override;
  Task<std::optional<Message>> ask(int from, Message request) override;
  bool offer(int from, Message&& message, std::coroutine_handle<> task) override;
  std::optional<Message> take_offer(int side) override;

 private:
  using Held = boost::intrusive_ptr<Session>;
  enum class Purpose : std::uint8_t { kRequest, kReply, kOffer, kAnswer };

  struct InFlight {
    Parcel parcel;
    Purpose purpose;
    std::uint32_t exchange;
    bool has_come = false;  ///< It arrived intact, and is no refusal.

    InFlight(Message&& message, const Device& sender, Purpose purpose, std::uint32_t exchange)
        : parcel(std::move(message), sender), purpose(purpose), exchange(exchange) {}
  };

  struct Side {
    Side(DeviceId id, Population& population) : id(id), device(population.share(id)) {}

    DeviceId id;
    SharedDevice device;
    detail::RecycledList<InFlight> offers;  ///< The peer's, or its answers, that have ended.
    Scheduler::Ticket waits_for_offer;
    detail::RecycledList<InFlight> sent;  ///< A link delivers them in this order.
    boost::intrusive_ptr<const Greeting> peer;
    bool is_greeted = false;
    bool is_done = false;  ///< Its on_contact has ended, or will never start.
    Ledger::Entry entry;
  };

  struct OpenRequest {
    std::uint32_t exchange = 0;
    int asker = 0;
    std::shared_ptr<Inbox> inbox;
  };

  Contact contact_of(int side) { return {this, side, *sides_[side].device}; }
  void send(int from, Message&& message, Purpose purpose, std::uint32_t exchange = 0);
  void on_greeting(int to, bool intact);
  void on_arrival(int from, bool intact);
  /// For a request or a reply.
  void deliver(int to, InFlight& arrived, bool intact);
  void decline(int side, const char* reason);
  void start(int side);
  void end_task(int side);
  void book_if_over();
  void finish(int side);
  void answer_offers(int side);
  void settle(std::uint32_t exchange, std::optional<Message> reply,
              std::shared_ptr<const Message::Unconfirmed> unconfirmed = {});
  void release();

  static Task<> play_contact(Held self, int side);
  static Task<> serve(Held self, int side, std::uint32_t exchange, Message request);

  Services* services_;
  std::array<Side, 2> sides_;
  Encounter encounter_;
  bool by_radio_;
  Callback<> on_idle_;
  Network::LinkId link_;
  bool open_ = true;
  std::string_view cause_of_closing_;
  int activities_ = 0;  ///< Messages on the link, and tasks.
  std::uint32_t last_exchange_ = 0;
  detail::RecycledList<OpenRequest> requests_;
};

}  // namespace starling
