#include "devices/api/message.h"

#include <algorithm>
#include <utility>

#include "models/codec.h"
#include "sim/text/strings.h"

namespace starling {

Packet Message::packet() const {
  name_of(kind);  // It throws for an unknown kind, which cannot be encoded.
  std::int64_t other_bytes = header_length(std::ssize(fields) + std::ssize(lazy_fields));
  std::int64_t payload_bytes = 0;
  for (const Part& part : parts) {
    for (const Segment& segment : segments(part.numbers.layout(), part.encoding, part.left_out)) {
      const int times = std::max(part.changes_sent, 1);
      other_bytes += times * part_header_length(segment.encoding);
      payload_bytes += times * segment.encoding.payload_bytes(segment.count);
    }
  }
  if (examples.count > 0) {
    const Encoding raw{Codec::kExamples, 8};
    other_bytes += part_header_length(raw) + raw.payload_bytes(examples.count * example_bytes);
  }
  if (opaque_bytes > 0) other_bytes += part_header_length({Codec::kOpaque, 8}) + opaque_bytes;
  return {.kind = kind,
          .bytes = other_bytes + payload_bytes,
          .payload_bytes = payload_bytes,
          .size = parts.empty() ? 0 : parts.front().numbers.size,
          .bits = parts.empty() ? 0 : parts.front().encoding.bits};
}

void Message::complete_from(const Weights& own) {
  for (Part& part : parts) {
    if (part.is_change || part.numbers.size != own.size) continue;
    if (part.has_gaps()) part.numbers = apply_op(CompleteOp{}, part.decoded.value(), own);
    part.numbers = with_parameters(part.numbers, part.left_out, own);
  }
}

Message Message::received() && {
  for (Part& part : parts) {
    if (!part.decoded && part.has_gaps()) {
      part.decoded = apply_op(TransmitOp{part.numbers.size, part.encoding, part.key, part.left_out,
                                         /*marks_absent=*/true},
                              part.numbers);
    }
    Weights arrived = part.decoded ? *std::exchange(part.decoded, {})
                                   : transmit(part.numbers, part.encoding, part.key, part.left_out);
    arrived.lineage = arrived.lineage.settled();
    arrived.lineage.steps_by_hand = 0;
    if (part.has_gaps()) part.decoded = arrived;
    part.numbers = std::move(arrived);
  }
  return std::move(*this);
}

MessageKind detail::declare_message(std::string_view name) {
  const std::vector<CodeTable::Row>& rows = message_codes().rows();
  const auto known = std::ranges::find(rows, name, &CodeTable::Row::name);
  if (known != rows.end()) return MessageKind{known->code};
  std::uint16_t code = std::numeric_limits<std::uint16_t>::max();
  while (std::ranges::count(rows, code, &CodeTable::Row::code) > 0) --code;
  message_codes().add({code, std::string(name)});
  return MessageKind{code};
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
