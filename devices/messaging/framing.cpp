#include "devices/messaging/framing.h"

#include "sim/base/invariant.h"

namespace starling {
namespace {

const Payload kOneNumber{Payload::Content::kNumber, kFieldBytes};

Payload payload_of(int size, const ParameterSet& left_out, std::vector<Segment> pieces) {
  Payload payload{Payload::Content::kWeights, 0, size, left_out, std::move(pieces)};
  for (const Segment& piece : payload.segments)
    payload.bytes += piece.encoding.payload_bytes(piece.count);
  return payload;
}

/// Takes a frame's parts and their payloads in order.
class PartReader {
 public:
  PartReader(const ModelSpace& space, std::span<const Frame::Part> headers,
             std::span<const Value> payloads)
      : space_(&space), headers_(headers), payloads_(payloads) {}

  bool is_done() const { return headers_.empty(); }

  LazyNumber number() {
    return detail::add_op(*space_, DecodeOp{kOneNumber}, {&next_payload()}, 0);
  }

  void read(Message::Part& part) {
    invariant(!is_done() && !headers_.front().continues,
              "each vector begins with a part of its own");
    part.is_change = headers_.front().is_change;
    if (!headers_.front().starts_an_increment) {
      part.numbers = vector_like(part);
      part.arrive();
      return;
    }
    Weights sum = part.increments->base;
    for (const Message::Part& term : part.increments->terms) sum = sum + vector_like(term);
    part.numbers = std::move(sum);
    part.arrive();
  }

  void read(Message::Attachment& raw) {
    raw.bytes = next_header().count;
    if (raw.examples.count == 0) return;
    raw.examples.value =
        detail::add_op(*space_, DecodeOp{{Payload::Content::kExamples, raw.bytes}},
                       {&next_payload(), &raw.examples.value}, 4 * raw.examples.count);
  }

 private:
  const Frame::Part& next_header() { return std::exchange(headers_, headers_.subspan(1)).front(); }
  const Value& next_payload() { return std::exchange(payloads_, payloads_.subspan(1)).front(); }

  Weights vector_like(const Message::Part& known) {
    const int size = known.form != nullptr ? known.numbers.size : headers_.front().size;
    std::vector<Segment> pieces;
    std::int64_t offset = 0;
    while (pieces.empty() ||
           (!is_done() && headers_.front().continues && !headers_.front().starts_an_increment)) {
      const Frame::Part& header = next_header();
      pieces.push_back(
          {std::exchange(offset, offset + header.count), header.count, header.encoding});
    }
    const bool is_masked = pieces.front().encoding.codec == Codec::kMasked;
    const DecodeOp op{payload_of(size, known.left_out, std::move(pieces)), known.has_gaps()};
    const Value numbers =
        detail::add_op(*space_, op, {&next_payload()},
                       is_masked ? 8 * known.numbers.count() : space_->bytes(size));
    return known.restored({numbers, size, space_, known.numbers.lineage});
  }

  const ModelSpace* space_;
  std::span<const Frame::Part> headers_;
  std::span<const Value> payloads_;
};

}  // namespace

PackedMessage::PackedMessage(Message message, const ModelSpace& space) : space_(&space) {
  const std::int64_t counted = message.packet().bytes;
  Frame frame{message.kind, std::exchange(message.fields, {}), message.lazy_fields.size()};
  for_each_wire_part(message, [&](const Frame::Part& part) { frame.parts.push_back(part); });
  frame_ = encode(frame);
  length_ = std::ssize(frame_);
  for (const LazyNumber& number : std::exchange(message.lazy_fields, {}))
    payloads_.push_back(encoded(number.value, kOneNumber));
  for (Message::Part& part : message.parts) {
    if (!part.increments) encode_part(part);
    for (int term = 0; part.increments && term < part.increments->count; ++term)
      encode_part(part.increments->terms.at(term));
    part.numbers.value = {};
    part.decoded.reset();
  }
  for (const auto& [bytes, examples] : message.attachments) {
    if (examples.count > 0)
      payloads_.push_back(encoded(examples.value, {Payload::Content::kExamples, bytes}));
    if (examples.count == 0) length_ += bytes;
  }
  invariant(length_ == counted, "a message has the length that was counted");
  outline_ = std::move(message);
}

Value PackedMessage::encoded(const Value& content, Payload payload, RandomKey key) {
  const std::int64_t bytes = payload.bytes;
  length_ += bytes;
  return detail::add_op(*space_, EncodeOp{std::move(payload), key}, {&content}, bytes);
}

void PackedMessage::encode_part(const Message::Part& part) {
  const Segments pieces = segments(part.numbers.layout(), part.encoding, part.left_out);
  payloads_.push_back(encoded(
      part.numbers.value,
      payload_of(part.numbers.size, part.left_out, {pieces.begin(), pieces.end()}), part.key));
}

Message PackedMessage::unpack() const {
  Frame frame = decode(frame_);
  PartReader reader(*space_, frame.parts, payloads_);
  Message message = outline_;
  message.kind = frame.kind;
  message.fields = std::move(frame.fields);
  while (message.lazy_fields.size() < frame.computed_fields)
    message.lazy_fields.push_back(reader.number());
  for (Message::Part& part : message.parts) reader.read(part);
  for (Message::Attachment& raw : message.attachments) {
    if (!reader.is_done()) reader.read(raw);
  }
  invariant(reader.is_done(), "a receiver reads every part of a message");
  return message;
}

}  // namespace starling
