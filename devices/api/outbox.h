// Public API.
#pragma once

#include "devices/api/link.h"
#include "devices/api/participant.h"
#include "devices/messaging/gradient_request.h"

namespace starling {

/// A device's way out. All weights that leave it pass its stages of delivery here.
class Outbox {
 public:
  static constexpr int kUnquantized = 64;

  Outbox(const DeviceSetup& setup, Participant& owner);
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;

  /// Puts a message's weights through the stages of delivery. Pack once to send to many.
  template <MessageStruct Body>
  Message pack(const Body& body) {
    return pack(detail::kKindOf<Body>, body);
  }
  /// A message as long as pack() would make, to work out times with. It must not be sent.
  template <MessageStruct Body>
  Message outline_of(const Body& body) const {
    return outline_of(detail::kKindOf<Body>, body);
  }
  /// The same two for members that are declared at run time, as Python's are.
  Message pack(MessageKind kind, const auto& members) {
    Message message{.kind = kind};
    write(message, members,
          [&](const auto&... member) { return this->pack_member(message, member...); });
    for (const LazyNumber& number : message.lazy_fields) sender_->request_number(number);
    return message;
  }
  Message outline_of(MessageKind kind, const auto& members) const {
    Message message{.kind = kind};
    write(message, members, [this](const auto& member, auto... /*change*/) {
      return this->outline_of_member(member);
    });
    return message;
  }

  /// One part of a message: quantized to `bits` if that is below full precision, and otherwise
  /// through its codec. Error feedback is kept apart for each `stream`.
  Message::Part packed(const Weights& numbers, int bits = kUnquantized, int stream = 0) {
    return through_codec(numbers, false, bits, stream);
  }
  /// Packs a change to a copy that both ends keep. Its `decoded` is what the copy must gain.
  Message::Part packed_difference(const Weights& difference);
  /// Packs numbers whole, in an encoding that their receiver has asked for.
  Message::Part packed_as(const Weights& numbers, const Encoding& encoding, bool is_change);
  /// A part as long as packed() would make of a model of `size`.
  Message::Part outline(int size, int bits = kUnquantized) const;

  /// Has `make` pack a reply, with the request in the stages' sight. Until the reply is confirmed
  /// it leaves no trace in later messages, since it may be lost or turned away.
  Message pack_reply(const Message& request, const std::function<Message()>& make);

  /// Sends one message to all in range, and waits until it has landed or is cut. It needs
  /// ContactStrategy::broadcasts.
  Task<> broadcast(Message message) const {
    return link_->broadcast(sender_->id(), std::move(message));
  }

  /// By default a server has its strategy's `downlink`, and any other device its `uplink`.
  void use_codec(const std::optional<Compression>& codec) { codec_ = codec ? &*codec : nullptr; }
  Encoding encoding_for(const std::optional<Compression>& codec, int size, int bits) const {
    return encoding_under(codec ? &*codec : nullptr, size, bits);
  }
  /// The bits of an unquantized number on this network.
  int full_bits() const { return full_bits_; }
  /// See Strategy::private_parameters.
  const ParameterSet& private_parameters() const { return private_parameters_; }
  DeviceLink& link() const { return *link_; }

 protected:
  ~Outbox() = default;
  void confirm(const Message::Unconfirmed& sent) { codec_errors_ = sent.codec_errors; }

 private:
  struct OpenReply {
    const Message* request;
    Message::Unconfirmed unconfirmed;
  };

  void write(Message& message, const auto& members, auto make_part) const {
    message.parts.reserve(1);
    detail::MemberWriter(message, sender_->model().space->example_bytes, make_part)
        .write_all(members);
  }
  Encoding encoding_under(const Compression* codec, int size, int bits) const;
  Message::Part pack_member(const Message& so_far, const Weights& numbers,
                            const ModelChange* change);
  Message::Part pack_member(const Message& /*so_far*/, const Tensor& tensor);
  Message::Part outline_of_member(const Weights& numbers) const { return outline(numbers.size); }
  Message::Part outline_of_member(const Tensor& tensor) const;
  Message::Part through_codec(const Weights& numbers, bool is_change, int bits, int stream);
  Message::Part deliver(Departure&& leaving);

  Participant* sender_;
  const Compression* codec_ = nullptr;
  int full_bits_;
  Fault fault_;
  ParameterSet private_parameters_;
  OpenReply* reply_ = nullptr;  ///< While pack_reply() runs.
  DeviceLink* link_;
  std::map<int, Weights>
      codec_errors_;  ///< What each stream's codec has lost, under error feedback.
};

}  // namespace starling
