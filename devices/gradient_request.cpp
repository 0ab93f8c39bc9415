#include "devices/gradient_request.h"

namespace starling {

Encoding encoding_at(int bits, int full_bits) {
  return bits < full_bits && bits <= 32 ? Encoding::uniform(bits, full_bits)
                                        : Encoding::floating(full_bits);
}

Message GradientRequest::to_message(int full_bits) const {
  Message message{MessageKind::kGradientRequest, {l2, 1.0 * reply.bits}, {model}};
  if (activation_bits == 0 && reply == encoding_at(reply.bits, full_bits)) return message;
  message.fields.insert(message.fields.end(),
                        {1.0 * activation_bits, static_cast<double>(reply.codec),
                         static_cast<double>(reply.detail), reply.per_tensor ? 1.0 : 0.0});
  return message;
}

GradientRequest GradientRequest::from(const Message& message, int full_bits) {
  const auto field = [&](std::size_t index) { return static_cast<int>(message.fields.at(index)); };
  GradientRequest request{message.parts.at(0), message.fields.at(0),
                          encoding_at(field(1), full_bits)};
  if (message.fields.size() == 2) return request;
  request.activation_bits = field(2);
  request.reply = {static_cast<Codec>(field(3)), field(1), field(4), field(5) != 0};
  return request;
}

}  // namespace starling
