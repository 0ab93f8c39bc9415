#include "devices/messaging/message.h"

#include <ranges>

#include "devices/messaging/framing.h"
#include "sim/io/strings.h"

namespace starling {

Weights Message::Part::restored(Weights from_codec) const {
  if (on_arrival == nullptr) return from_codec;
  if (has_gaps())
    throw std::invalid_argument(
        "a stage cannot restore a model in which a sparse codec has left gaps");
  Part arriving = *this;
  arriving.numbers = std::move(from_codec);
  for (const ArrivalAction& stage : std::views::reverse(*on_arrival)) stage(arriving);
  return arriving.numbers;
}

void Message::Part::arrive() {
  numbers.lineage = numbers.lineage.settled();
  numbers.lineage.steps_by_hand = 0;
  decoded.reset();
  if (has_gaps()) decoded = numbers;
  on_arrival = nullptr;
}

Packet Message::packet() const {
  Packet packet{kind, header_length(std::ssize(fields) + std::ssize(lazy_fields))};
  for_each_wire_part(*this, [&](const Frame::Part& part) {
    const std::int64_t payload = part.encoding.payload_bytes(part.count);
    packet.bytes += part_header_length(part.encoding) + payload;
    if (part.encoding.codec != Codec::kExamples && part.encoding.codec != Codec::kOpaque)
      packet.payload_bytes += payload;
  });
  if (parts.empty()) return packet;
  packet.size = std::max(parts.front().numbers.size, 0);
  packet.bits = parts.front().encoding.bits;
  return packet;
}

void Message::decode_parts() {
  for (Part& part : parts) {
    if (part.decoded) {
      part.numbers = *part.decoded;
    } else {
      if (!arrives_unchanged(part.numbers, part.encoding, part.left_out))
        part.numbers =
            transmit(part.numbers, part.encoding, part.key, part.left_out, part.has_gaps());
      if (part.on_arrival != nullptr) part.numbers = part.restored(part.numbers);
    }
    part.arrive();
  }
}

void Message::complete_from(const Weights& own) {
  for (Part& part : parts) {
    if (part.is_change || (part.left_out.empty() && !part.has_gaps())) continue;
    if (part.numbers.size != own.size) continue;
    if (part.has_gaps()) part.numbers = apply_op(CompleteOp{}, part.decoded.value(), own);
    if (!part.left_out.empty()) part.numbers = with_parameters(part.numbers, part.left_out, own);
  }
}

double detail::exact_field(std::int64_t integer) {
  constexpr std::int64_t kLargestExact = std::int64_t{1} << 53U;
  if (integer > kLargestExact || integer < -kLargestExact) {
    throw std::invalid_argument(
        text("{} would be rounded in a message, whose fields are float64", integer));
  }
  return static_cast<double>(integer);
}

void detail::refuse_message(const Message& message, std::string_view wanted) {
  const std::string& kind = name_of(message.kind);
  throw std::invalid_argument(
      kind == wanted ? text("a {} message lacks some members of the struct it was read as", kind)
                     : text("it expected a {} message, but got a {} message", wanted, kind));
}

}  // namespace starling
