#pragma once

#include "devices/messaging/message.h"
#include "devices/messaging/wire.h"

namespace starling {

/// Visits the parts of a message as they are on the wire. Its length and its bytes both follow from
/// this.
void for_each_wire_part(const Message& message, const auto& visit) {
  for (const Message::Part& part : message.parts) {
    bool continues = false;
    for (int term = 0; term < (part.increments ? part.increments->count : 1); ++term) {
      bool starts = part.increments != nullptr;
      for (const Segment& segment : segments(part.numbers.layout(), part.encoding, part.left_out)) {
        visit(Frame::Part{segment.encoding, std::max(part.numbers.size, 0), segment.count,
                          part.is_change, std::exchange(continues, true),
                          std::exchange(starts, false)});
      }
    }
  }
  // Empty ones at the end need not travel, since a reader takes missing ones as empty.
  auto end = message.attachments.end();
  while (end != message.attachments.begin() && std::prev(end)->bytes == 0) --end;
  for (auto raw = message.attachments.begin(); raw != end; ++raw)
    visit(Frame::Part{
        {raw->examples.count > 0 ? Codec::kExamples : Codec::kOpaque, 8}, 0, raw->bytes});
}

/// A message as its bytes, for runtime.pack_messages. The frame is made at once, and each payload
/// is a value of the data plane.
class PackedMessage {
 public:
  PackedMessage(Message message, const ModelSpace& space);

  /// What its receiver reads from those bytes.
  Message unpack() const;

 private:
  Value encoded(const Value& content, Payload payload, RandomKey key = 0);
  void encode_part(const Message::Part& part);

  const ModelSpace* space_;
  std::string frame_;
  std::vector<Value> payloads_;
  std::int64_t length_ = 0;
  /// It gives only what both ends are taken to know, which docs/network.md lists.
  Message outline_;
};

}  // namespace starling
