#pragma once

#include "devices/api/device.h"

namespace starling {

/// A message from the moment when it is sent until it is opened. Contacts, rounds, broadcasts and
/// servers all carry theirs in one of these, so bytes are counted and decoded in one place.
class Parcel {
 public:
  explicit Parcel(Message&& message)
      : packet_(message.packet()), decoded_(std::move(message).received()) {}

  const Packet& packet() const { return packet_; }

  /// The receiver of a model puts its own numbers where private parameters did not travel.
  Message open(const Device& receiver) && {
    for (Message::Part& part : decoded_.parts) {
      if (!part.left_out.empty() && !part.is_change && part.numbers.size == receiver.model().size)
        part.numbers = with_parameters(part.numbers, part.left_out, receiver.model());
    }
    return std::move(decoded_);
  }

 private:
  Packet packet_;
  Message decoded_;
};

}  // namespace starling
