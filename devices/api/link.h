// Public API.
#pragma once

#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <memory>
#include <optional>
#include <vector>

#include "devices/api/profile.h"
#include "devices/messaging/message.h"
#include "sim/engine/task.h"

namespace starling {

/// Requests that one device has made over permanent links. Each ends in exactly one Reply.
class OpenRequests {
 public:
  virtual ~OpenRequests() = default;

  virtual void ask(DeviceId peer, const Message& request) = 0;
  /// Empty if the deadline passes first. The sender of a reply that is taken hears of that, which
  /// like the news of a loss costs nothing.
  virtual Task<std::optional<Reply>> next_reply(Time deadline) = 0;
  /// Cuts the link to a peer, with whatever is on it.
  virtual void hang_up(DeviceId peer) = 0;
};

/// How a device reaches others. A strategy uses it through the types that suit its pace: Round,
/// Neighbourhood and ClientPool. The simulator implements it, and so does FakeHost, for tests.
class DeviceLink {
 public:
  virtual ~DeviceLink() = default;

  /// The bits of an unquantized number on this network.
  virtual int full_bits() const = 0;

  virtual void send(DeviceId from, DeviceId neighbour, const Message& message) = 0;
  virtual std::unique_ptr<OpenRequests> open_requests(DeviceId from) = 0;
  virtual Task<> broadcast(DeviceId from, Message message) = 0;

  /// The devices that it shares a permanent link with. Empty under timed contacts.
  virtual const std::vector<DeviceId>& neighbours(DeviceId device) const = 0;
  /// A server knows its clients' profiles, and which of them it can reach.
  virtual const Profile& profile_of(DeviceId client) const = 0;
  virtual bool is_online(DeviceId client) const = 0;
  virtual Task<> wait_for_any_to_return() = 0;
};

/// The link between two devices that have met, whose sides are numbered 0 and 1. A strategy uses
/// it through Contact.
class Connection : public boost::intrusive_ref_counter<Connection, boost::thread_unsafe_counter> {
 public:
  virtual ~Connection() = default;

  virtual DeviceId id(int side) const = 0;
  /// What the other side has told this one about itself.
  virtual const Profile& peer_of(int side) const = 0;
  /// Both go by what that side expects.
  virtual Time end(int side) const = 0;
  virtual bool lasts_for(int side, Time span) const = 0;
  /// Whether its two directions take turns.
  virtual bool is_half_duplex() const { return false; }
  virtual Time transfer_time(int from, std::int64_t bytes) const = 0;

  virtual Task<std::optional<Message>> ask(int from, Message request) = 0;
  /// Sends an offer, and has `task` go on once the peer's has come or cannot. It returns false if
  /// that is at once.
  virtual bool offer(int from, Message&& message, std::coroutine_handle<> task) = 0;
  /// Empty if it was lost or cut.
  virtual std::optional<Message> take_offer(int side) = 0;
};

}  // namespace starling
