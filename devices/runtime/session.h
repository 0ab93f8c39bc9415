#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "devices/runtime/services.h"
#include "devices/server.h"

namespace starling {

/// Everything that passes between two devices over one link. The sides are numbered 0 and 1.
class Session : public std::enable_shared_from_this<Session> {
 public:
  /// `on_idle` runs once, when neither side has anything left to do here. The link is then closed.
  Session(Services& services, std::shared_ptr<Device> first, std::shared_ptr<Device> second,
          Time end, std::function<void()> on_idle);

  /// Sends the greetings, which start each side's on_contact.
  void greet();
  /// Starts them at once, as on a permanent link, where the sides already know each other.
  void start_without_greeting();
  /// Cuts the link and ends every wait on it.
  void close();

  Services& services() const { return *services_; }
  bool is_open() const { return open_; }
  Time end() const { return end_; }
  DeviceId id(int side) const { return sides_.at(side).device->id(); }
  const Profile& greeting_to(int side) const;
  Time free_transfer_time(int from, const Message& message) const;

  /// Exactly one Reply comes to `inbox`.
  void request(int from, const Message& message, const std::shared_ptr<Inbox>& inbox);
  /// Returns where the other side's offer or answer will be.
  Inbox& offer(int from, Message message);

 private:
  using Delivery = std::function<void(std::optional<Message>)>;

  struct Side {
    std::shared_ptr<Device> device;
    Inbox swaps;
    std::optional<Profile> peer;
    bool done = false;  ///< Its on_contact has ended, or will never start.
  };

  struct OpenRequest {
    int asker = 0;
    std::shared_ptr<Inbox> inbox;
  };

  /// `deliver` gets nothing if the message is lost, and is not called if it is cut.
  void send(int from, Message message, Delivery deliver);
  void start(int side, Profile peer);
  void finish(int side);
  void answer_offers(int side);
  Task<> serve(int side, std::uint32_t exchange, Message request);
  void settle(std::uint32_t exchange, std::optional<Message> reply);
  void spawn(int side, std::function<Task<>()> task);
  void release();

  Services* services_;
  std::array<Side, 2> sides_;
  Time end_;
  std::function<void()> on_idle_;
  Network::LinkId link_;
  bool open_ = true;
  int activities_ = 0;  ///< Messages on the link, and tasks.
  std::uint32_t last_exchange_ = 0;
  std::map<std::uint32_t, OpenRequest> requests_;
};

}  // namespace starling
