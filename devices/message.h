#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "models/ops.h"
#include "sim/network/traffic.h"
#include "sim/network/wire.h"

namespace starling {

/// The only way that anything passes from one device to another.
struct Message {
  struct Part {
    Weights numbers;
    Encoding encoding;
    RandomKey key = 0;               ///< For a codec that draws.
    std::optional<Weights> decoded;  ///< If the sender has already worked it out.
  };

  MessageKind kind{};
  std::vector<double> fields;
  std::vector<Part> parts;
  Examples examples;  ///< Raw data, which only an upper bound sends.
  std::int64_t example_bytes = 0;
  /// Runs, with the decoded message, when a server takes this reply. It never runs for one that is
  /// lost, cut or turned away. Like the news of a loss, this acknowledgement costs nothing.
  std::function<void(const Message&)> on_accepted;

  const Weights& part(std::size_t index = 0) const { return parts.at(index).numbers; }

  /// Its lengths on the wire.
  Packet packet() const;
  /// What its receiver decodes.
  Message received() &&;
};

/// The end of one request. The message is empty if it was refused, lost or cut.
struct Reply {
  DeviceId from = kNobody;
  std::optional<Message> message;
};

}  // namespace starling
