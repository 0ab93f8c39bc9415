#pragma once

#include <cstdint>

#include <vector>
#include "sim/base/time.h"

namespace starling {

/// The network only passes it on.
enum class MessageKind : std::uint16_t {};

/// What the network knows of a message.
struct Packet {
  MessageKind kind{};
  std::int64_t bytes = 0;
  std::int64_t payload_bytes = 0;
  int size = 0;  ///< Of its first part; 0 if it has none.
  int bits = 0;
};

enum class Outcome : std::uint8_t { kDelivered, kLost, kCut };

/// A message that went on the air, and its fate.
struct Transfer {
  Time start = 0;  ///< Its first bit left.
  Time end = 0;    ///< Its last bit arrived, or it was cut.
  DeviceId from = kNobody;
  DeviceId to = kNobody;
  Packet packet;
  std::int64_t bytes_on_air = 0;
  Outcome outcome = Outcome::kDelivered;
  std::vector<DeviceId> heard_by;  ///< Those who got a broadcast, whose `to` is kNobody.
};

/// Running totals. A message counts when its fate is known.
struct Traffic {
  std::int64_t messages = 0;
  std::int64_t bytes_sent = 0;
  std::int64_t bytes_delivered = 0;
  std::int64_t bytes_wasted = 0;
  std::int64_t payload_bytes = 0;
  std::int64_t backhaul_bytes = 0;  ///< Those of `bytes_sent` that went from a server to a server.

  bool operator==(const Traffic&) const = default;
};

struct NodeTraffic {
  std::int64_t bytes_sent = 0;
  std::int64_t bytes_received = 0;
};

}  // namespace starling
