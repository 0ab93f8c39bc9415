#include "devices/message.h"
#include <utility>
#include "models/codec.h"

namespace starling {

Packet Message::packet() const {
  name_of(kind);  // An unknown kind cannot be encoded.
  Frame frame{.kind = kind, .fields = fields};
  for (const Part& part : parts) {
    for (const Segment& segment :
         segments(part.numbers.space->architecture->at(part.numbers.size), part.encoding)) {
      frame.parts.push_back({segment.encoding, part.numbers.size, segment.count, {}});
    }
  }
  const std::int64_t numbers = payload_length(frame);
  if (examples.count > 0)
    frame.parts.push_back({{Codec::kExamples, 8}, 0, examples.count * example_bytes, {}});
  return {.kind = kind,
          .bytes = encoded_length(frame),
          .payload_bytes = numbers,
          .size = parts.empty() ? 0 : parts.front().numbers.size,
          .bits = parts.empty() ? 0 : parts.front().encoding.bits};
}

Message Message::received() && {
  for (Part& part : parts) {
    part.numbers = part.decoded ? *std::exchange(part.decoded, {})
                                : transmit(part.numbers, part.encoding, part.key);
  }
  return std::move(*this);
}

}  // namespace starling
