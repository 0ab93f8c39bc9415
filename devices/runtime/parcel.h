#pragma once

#include "devices/api/device.h"
#include "devices/messaging/framing.h"
#include "sim/base/prefetch.h"

namespace starling {

/// A message from the moment when it is sent until it is opened. Contacts, rounds, broadcasts and
/// servers all carry theirs in one of these, so bytes are counted and decoded in one place.
class Parcel {
 public:
  /// Throws a RunError if the run's safeguard forbids the message.
  Parcel(Message&& message, const Participant& sender)
      : packet_(message.packet()), message_(std::move(message)) {
    sender.safeguard().check_message(sender, message_);
    unconfirmed_ = std::move(message_.unconfirmed);
    if (const ModelSpace& space = *sender.model().space; space.pack_messages) {
      bytes_ = std::make_shared<PackedMessage>(std::exchange(message_, {}), space);
      return;
    }
    message_.decode_parts();
    Footprint::note(message_.parts.data(), std::span(message_.parts).size_bytes());
  }

  const Packet& packet() const { return packet_; }
  void prefetch() const {
    for (const Message::Part& part : message_.parts) starling::prefetch(part);
  }
  /// See Message::Unconfirmed.
  const std::shared_ptr<const Message::Unconfirmed>& unconfirmed() const { return unconfirmed_; }

  /// Gives the message as its receiver has it now. Call it again if the message has waited.
  Message& open(const Participant& receiver) {
    if (bytes_) message_ = std::exchange(bytes_, {})->unpack();
    message_.complete_from(receiver.model());
    return message_;
  }

 private:
  Packet packet_;
  Message message_;
  std::shared_ptr<const PackedMessage> bytes_;  ///< In place of the message, under pack_messages.
  std::shared_ptr<const Message::Unconfirmed> unconfirmed_;
};

}  // namespace starling
