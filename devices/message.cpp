#include "devices/message.h"

namespace starling {

Packet Message::packet() const {
  name_of(kind);  // An unknown kind cannot be encoded.
  Frame frame{.kind = kind, .fields = fields};
  for (const Part& part : parts) {
    frame.parts.push_back({part.encoding, part.numbers.size, part.numbers.count(), {}});
  }
  return {.kind = kind,
          .bytes = encoded_length(frame),
          .payload_bytes = payload_length(frame),
          .size = parts.empty() ? 0 : parts.front().numbers.size,
          .bits = parts.empty() ? 0 : parts.front().encoding.bits};
}

Message Message::received() const {
  Message decoded = *this;
  for (Part& part : decoded.parts) part.numbers = transmit(part.numbers, part.encoding);
  return decoded;
}

}  // namespace starling
