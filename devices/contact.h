#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "devices/message.h"
#include "devices/profile.h"
#include "sim/engine/task.h"

namespace starling {

class Session;

/// One device's end of a link to a peer. Both ends learn of a lost message at the moment when it
/// would have arrived, so no wait here needs a timeout.
class Contact {
 public:
  Contact(std::shared_ptr<Session> session, int side) : session_(std::move(session)), side_(side) {}

  DeviceId peer_id() const;
  /// From the peer's greeting.
  const Profile& peer() const;
  /// kNever on a permanent link.
  Time end() const;
  /// Whether something that starts now and takes `span` is over by the end.
  bool fits(Time span) const;

  /// How long a message would take each way, if the link were free.
  Time time_to_send(const Message& message) const;
  Time time_to_receive(const Message& message) const;

  /// Has the peer serve a request. Empty if it refuses, a message is lost, or the contact ends.
  Task<std::optional<Message>> ask(Message request) const;
  /// Sends an offer and waits for the peer's. A peer that makes none answers with its model once it
  /// has nothing else to do here.
  Task<std::optional<Message>> swap(Message offer) const;

 private:
  std::shared_ptr<Session> session_;
  int side_;
};

}  // namespace starling
