#pragma once

#include "devices/api/device.h"
#include "sim/engine/footprint.h"

namespace starling {

/// A message from the moment when it is sent until it is opened. Contacts, rounds, broadcasts and
/// servers all carry theirs in one of these, so bytes are counted and decoded in one place.
class Parcel {
 public:
  /// Throws a RunError if the message holds anything private.
  Parcel(Message&& message, const Device& sender)
      : packet_(message.packet()), decoded_(std::move(message).received()) {
    if (sender.privacy().level != Privacy::Level::kNone) require_nothing_private(sender);
    Footprint::note(decoded_.parts.data(), std::span(decoded_.parts).size_bytes());
  }

  const Packet& packet() const { return packet_; }

  Message open(const Device& receiver) && {
    decoded_.complete_from(receiver.model());
    return std::move(decoded_);
  }

 private:
  void require_nothing_private(const Device& sender) const;

  Packet packet_;
  Message decoded_;
};

}  // namespace starling
