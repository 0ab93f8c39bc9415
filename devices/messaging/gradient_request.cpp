#include "devices/messaging/gradient_request.h"

namespace starling {
namespace {

struct UnusualTerms {
  int activation_bits = 0;
  std::uint16_t reply_codec = 0;
  std::int64_t reply_detail = 0;
  bool reply_per_tensor = false;
};

struct GradientTerms {
  static constexpr std::string_view kName = "gradient_request";
  Message::Part model;
  double l2 = 0;
  int reply_bits = 0;
  std::optional<UnusualTerms> unusual;
};

struct StepTerms {
  static constexpr std::string_view kName = "step_request";
  GradientTerms gradient;
  double rate = 0;
};

/// Its model has passed the stages of delivery already, so nothing is left to pack.
template <MessageStruct Body>
Message message_of(const Body& body) {
  Message message{.kind = detail::kKindOf<Body>};
  detail::append_members(message, body);
  return message;
}

}  // namespace

bool GradientRequest::is_in(const Message& message) {
  return message.is<GradientTerms>() || message.is<StepTerms>();
}

Message GradientRequest::to_message(int full_bits) const {
  GradientTerms terms{model, l2, reply.bits};
  if (activation_bits != 0 || reply != encoding_at(reply.bits, full_bits)) {
    terms.unusual = {activation_bits, static_cast<std::uint16_t>(reply.codec), reply.detail,
                     reply.per_tensor};
  }
  return step_rate ? message_of(StepTerms{terms, *step_rate}) : message_of(terms);
}

GradientRequest GradientRequest::from(const Message& message, int full_bits) {
  const std::optional<StepTerms> step = message.as<StepTerms>();
  const GradientTerms terms = step ? step->gradient : message.expect<GradientTerms>();
  GradientRequest request{terms.model, terms.l2, encoding_at(terms.reply_bits, full_bits)};
  if (step) request.step_rate = step->rate;
  if (const std::optional<UnusualTerms>& unusual = terms.unusual) {
    request.activation_bits = unusual->activation_bits;
    request.reply = {Codec{unusual->reply_codec}, terms.reply_bits, unusual->reply_detail,
                     unusual->reply_per_tensor};
  }
  return request;
}

}  // namespace starling
