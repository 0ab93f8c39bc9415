#pragma once

#include "devices/api/device.h"

// The templates of Device and Contact that take a message's struct. None is a coroutine, so each
// has packed its argument before anything waits, and a temporary may be passed.

namespace starling {
namespace detail {

STARLING_BEGIN_TASK_TEMPLATE
template <MessageStruct Answer>
Task<std::optional<Answer>> answer_as(Task<std::optional<Message>> exchange) {
  std::optional<Message> answer = co_await exchange;
  if (!answer) co_return std::nullopt;
  if (std::same_as<Answer, ModelOffer> && answer->kind == MessageKind::kSwapAnswer)
    answer->kind = MessageKind::kSwapOffer;
  co_return answer->template as<Answer>();
}
STARLING_END_TASK_TEMPLATE

}  // namespace detail

template <MessageStruct Body>
Message Device::message_from(const Body& body, const auto& make_part) const {
  Message message{.kind = detail::kKindOf<Body>, .example_bytes = model_.space->example_bytes};
  message.fields.reserve(detail::checked_width<Body>().fields);
  detail::write_member(body, message, [&](const Weights& numbers, const ModelChange* change) {
    return make_part(message, numbers, change);
  });
  return message;
}

template <MessageStruct Body>
Message Device::pack(const Body& body) {
  Message message =
      message_from(body, [this](const auto&... part) { return pack_member(part...); });
  for (const LazyNumber& number : message.lazy_fields) request_number(number);
  return message;
}

template <MessageStruct Body>
Message Device::outline_of(const Body& body) const {
  return message_from(body,
                      [this](const Message& /*so_far*/, const Weights& numbers,
                             const ModelChange* /*change*/) { return outline(numbers.size); });
}

template <MessageStruct Answer, MessageStruct Request>
Task<std::optional<Answer>> Contact::ask(const Request& request) const {
  return detail::answer_as<Answer>(connection_->ask(side_, device_->pack(request)));
}

template <MessageStruct Offer>
Task<std::optional<Offer>> Contact::swap(const Offer& offer) const {
  return detail::answer_as<Offer>(connection_->swap(side_, device_->pack(offer)));
}

inline Task<std::optional<Message>> Contact::swap(const MessageMembers& offer) const {
  return connection_->swap(side_, device_->pack(offer));
}

}  // namespace starling
