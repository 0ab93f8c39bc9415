// Public API.
#pragma once

#include "devices/messaging/message.h"

namespace starling {

/// Asks a peer for one gradient of a model, on the peer's own data. Device::serve answers it. Only
/// what is unusual about a request travels, so it is packed by to_message().
struct GradientRequest {
  Message::Part model;
  double l2 = 0;
  Encoding reply;
  int activation_bits = 0;
  /// If set, the peer takes one plain SGD step at this rate, and returns the model instead.
  std::optional<double> step_rate;

  Message to_message(int full_bits) const;
  static bool is_in(const Message& message);
  static GradientRequest from(const Message& message, int full_bits);
};

struct GradientReply {
  static constexpr std::string_view kName = "gradient";
  Message::Part gradient;
};

struct SteppedModel {
  static constexpr std::string_view kName = "update";
  Message::Part model;
};

/// Quantized to `bits` if that is below full precision.
inline Encoding encoding_at(int bits, int full_bits) {
  return bits < full_bits && bits <= 32 ? Encoding::uniform(bits, full_bits)
                                        : Encoding::floating(full_bits);
}

}  // namespace starling
