#pragma once

#include "devices/message.h"

namespace starling {

/// Asks a peer for one gradient of a model, on the peer's own data.
struct GradientRequest {
  Message::Part model;
  double l2 = 0;
  Encoding reply;
  int activation_bits = 0;

  /// The usual request has only two fields, l2 and the reply's bits.
  Message to_message(int full_bits) const;
  static GradientRequest from(const Message& message, int full_bits);
};

/// Quantized to `bits` if that is below full precision.
Encoding encoding_at(int bits, int full_bits);

}  // namespace starling
