#include "devices/api/outbox.h"

#include <boost/scope/defer.hpp>
#include <limits>

namespace starling {
namespace {

/// What is sent outside any stream leaves no error for the next.
constexpr int kNoStream = std::numeric_limits<int>::min();

/// Each kind of message has streams of its own, except those that carry a device's model or its
/// change: an error in an offer is made good in the next answer.
int first_stream_of(MessageKind kind) {
  constexpr int kMostParts = 256;
  constexpr MessageKind kLastWithTheModel = kind_named("model");
  return kind <= kLastWithTheModel ? 0 : kMostParts * static_cast<int>(kind);
}

}  // namespace

Outbox::Outbox(const DeviceSetup& setup, Participant& owner)
    : sender_(&owner), full_bits_(setup.link->full_bits()), fault_(setup.fault), link_(setup.link) {
  use_codec(owner.is_server() ? owner.choices().downlink : owner.choices().uplink);
  if (setup.strategy->private_parameters)
    private_parameters_ = setup.strategy->private_parameters(owner.settings(), owner.layout());
}

Encoding Outbox::encoding_under(const Compression* codec, int size, int bits) const {
  const Encoding plain = encoding_at(bits, full_bits_);
  if (codec == nullptr || !plain.is_floating()) return plain;
  return codec->encoding(private_parameters_.trained_outside(sender_->architecture().at(size)),
                         full_bits_);
}

Message::Part Outbox::outline(int size, int bits) const {
  return {.numbers = {.size = size, .space = sender_->model().space},
          .encoding = codec_ != nullptr ? encoding_under(codec_, size, bits)
                                        : encoding_at(bits, full_bits_),
          .left_out = private_parameters_};
}

Message::Part Outbox::through_codec(const Weights& numbers, bool is_change, int bits, int stream) {
  is_change = is_change || numbers.lineage.is_change();
  const bool uses_codec = codec_ != nullptr && (is_change || !codec_->sends_changes) &&
                          encoding_at(bits, full_bits_).is_floating();
  // A weight that a sparse codec drops is not lost, since its receiver keeps its own.
  const bool feeds_back = uses_codec && codec_->error_feedback && stream != kNoStream &&
                          (is_change || !codec_->base.is_sparse());
  return deliver({.part = {.numbers = numbers,
                           .encoding = uses_codec ? encoding_under(codec_, numbers.size, bits)
                                                  : encoding_at(bits, full_bits_),
                           .left_out = private_parameters_,
                           .is_change = is_change},
                  .codec_error = feeds_back ? &codec_errors_[stream] : nullptr});
}

Message::Part Outbox::packed_difference(const Weights& difference) {
  return deliver({.part = {.numbers = difference,
                           .encoding = encoding_under(codec_, difference.size, kUnquantized),
                           .left_out = private_parameters_,
                           .is_change = true},
                  .is_to_a_shared_copy = true});
}

Message::Part Outbox::packed_as(const Weights& numbers, const Encoding& encoding, bool is_change) {
  return deliver({.part = {.numbers = numbers, .encoding = encoding, .is_change = is_change}});
}

Message::Part Outbox::pack_member(const Message& so_far, const Weights& numbers,
                                  const ModelChange* change) {
  if (change != nullptr && change->is_to_a_shared_copy) return packed_difference(numbers);
  const int stream = first_stream_of(so_far.kind) + static_cast<int>(so_far.parts.size());
  const bool takes_feedback = change == nullptr || change->takes_feedback;
  return through_codec(numbers, change != nullptr, kUnquantized,
                       takes_feedback ? stream : kNoStream);
}

Message::Part Outbox::outline_of_member(const Tensor& tensor) const {
  using enum TensorForm::Kind;
  const TensorForm::Kind kind = tensor.form->kind;
  const bool is_change = kind == kValues;
  Encoding encoding = Encoding::floating(kind >= kExact ? std::max(full_bits_, 32) : full_bits_);
  if (codec_ != nullptr && (is_change || (kind == kWeights && !codec_->needs_changes())))
    encoding = codec_->encoding(tensor.count(), full_bits_);
  return {
      .numbers = tensor.numbers, .encoding = encoding, .is_change = is_change, .form = tensor.form};
}

Message::Part Outbox::pack_member(const Message& /*so_far*/, const Tensor& tensor) {
  return tensor.is_whole() ? outline_of_member(tensor)
                           : deliver({.part = outline_of_member(tensor)});
}

Message::Part Outbox::deliver(Departure&& leaving) {
  const DeliveryChain& chain = sender_->choices().delivery;
  leaving.sender = sender_;
  leaving.fault = fault_;
  if (reply_ != nullptr) {
    leaving.request = reply_->request;
    leaving.unconfirmed = &reply_->unconfirmed;
  }
  for (const StageAction& stage : chain.on_departure) stage(leaving);
  Message::Part& part = leaving.part;
  if (!chain.on_arrival.empty()) {
    part.on_arrival = &chain.on_arrival;
    if (part.decoded) part.decoded = part.restored(*part.decoded);
  }
  return std::move(part);
}

Message Outbox::pack_reply(const Message& request, const std::function<Message()>& make) {
  OpenReply open{&request, {codec_errors_}};
  reply_ = &open;
  const boost::scope::defer_guard close([this] { reply_ = nullptr; });
  Message reply = make();
  open.unconfirmed.codec_errors.swap(codec_errors_);
  reply.unconfirmed = std::make_shared<Message::Unconfirmed>(std::move(open.unconfirmed));
  return reply;
}

}  // namespace starling
