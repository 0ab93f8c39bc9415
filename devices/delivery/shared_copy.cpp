#include "devices/delivery/shared_copy.h"

#include <algorithm>

namespace starling {

SharedCopy::SharedCopy(ClientPool& pool, Weights model, int full_bits)
    : copy_(std::move(model)), whole_(Encoding::floating(std::max(full_bits, 32))) {
  pool.before_each_request([this](DeviceId client, Message& request) {
    if (request.kind == MessageKind::kGlobalModel) request.parts.at(0) = part_for(client);
  });
  pool.after_each_request([this](const Reply& reply, Time /*took*/) {
    if (reply.message) {
      confirmed_[reply.from] = version_;
    } else {
      confirmed_.erase(reply.from);
    }
  });
}

void SharedCopy::add(Message::Part step) {
  copy_ = copy_ + *step.decoded;
  step_ = std::move(step);
  ++version_;
}

Message::Part SharedCopy::part_for(DeviceId client) const {
  Message::Part whole{.numbers = copy_, .encoding = whole_, .left_out = step_.left_out};
  const auto confirmed = confirmed_.find(client);
  if (confirmed == confirmed_.end()) return whole;
  Message::Part steps{.numbers = copy_,
                      .encoding = step_.encoding,
                      .decoded = copy_,
                      .left_out = step_.left_out,
                      .changes_sent = static_cast<int>(version_ - confirmed->second)};
  const auto bytes_of = [](const Message::Part& part) {
    return Message{.kind = MessageKind::kGlobalModel, .parts = {part}}.packet().bytes;
  };
  return bytes_of(steps) < bytes_of(whole) ? steps : whole;
}

}  // namespace starling
