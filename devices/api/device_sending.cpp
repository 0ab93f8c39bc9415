#include <limits>

#include "devices/api/device.h"
#include "devices/api/gradient_request.h"

// How a Device packs what it sends.

namespace starling {
namespace {

constexpr int kUnquantized = 64;
/// What is sent outside any stream leaves no error for the next.
constexpr int kNoStream = std::numeric_limits<int>::min();

/// Each kind of message has streams of its own, except those that carry a device's model or its
/// change: an error in an offer is made good in the next answer.
int first_stream_of(MessageKind kind) {
  constexpr int kMostParts = 256;
  return kind <= MessageKind::kModel ? 0 : kMostParts * static_cast<int>(kind);
}

}  // namespace

Encoding Device::encoding_for(const std::optional<Compression>& codec, int size, int bits) const {
  const Encoding plain = encoding_at(bits, full_bits());
  if (!codec || !plain.is_floating()) return plain;
  return codec->encoding(private_parameters_.trained_outside(architecture().at(size)), full_bits());
}

Message::Part Device::outline(int size, int bits) const {
  return {.numbers = {.size = size, .space = model_.space},
          .encoding = encoding_for(codec(), size, bits),
          .left_out = private_parameters_};
}

Message::Part Device::through_codec(const Weights& numbers, bool is_change, int bits, int stream) {
  is_change = is_change || numbers.lineage.is_change();
  const std::optional<Compression>& own = codec();
  const bool uses_codec =
      own && (is_change || !own->sends_changes) && encoding_at(bits, full_bits()).is_floating();
  // A weight that a sparse codec drops is not lost, since its receiver keeps its own.
  const bool feeds_back = uses_codec && own->error_feedback && stream != kNoStream &&
                          (is_change || !own->base.is_sparse());
  return deliver(
      numbers, uses_codec ? encoding_for(own, numbers.size, bits) : encoding_at(bits, full_bits()),
      {.part = {.left_out = private_parameters_, .is_change = is_change},
       .codec_error = feeds_back ? &codec_errors_[stream] : nullptr});
}

Message::Part Device::packed(const Weights& numbers, int bits, int stream) {
  return through_codec(numbers, false, bits, stream);
}

Message::Part Device::packed_difference(const Weights& difference) {
  return deliver(
      difference, encoding_for(codec(), difference.size, kUnquantized),
      {.part = {.left_out = private_parameters_, .is_change = true}, .is_to_a_shared_copy = true});
}

Message::Part Device::pack_member(const Message& so_far, const Weights& numbers,
                                  const ModelChange* change) {
  if (change != nullptr && change->is_to_a_shared_copy) return packed_difference(numbers);
  const int stream = first_stream_of(so_far.kind) + static_cast<int>(so_far.parts.size());
  const bool takes_feedback = change == nullptr || change->takes_feedback;
  return through_codec(numbers, change != nullptr, kUnquantized,
                       takes_feedback ? stream : kNoStream);
}

Message Device::pack(const MessageMembers& members) {
  Message message{
      .kind = members.kind, .fields = members.fields, .lazy_fields = members.lazy_fields};
  const ModelChange plain_change;
  for (const auto& [numbers, is_change] : members.vectors)
    message.parts.push_back(pack_member(message, numbers, is_change ? &plain_change : nullptr));
  for (const LazyNumber& number : message.lazy_fields) request_number(number);
  return message;
}

Message Device::outline_of(const MessageMembers& members) const {
  Message message{
      .kind = members.kind, .fields = members.fields, .lazy_fields = members.lazy_fields};
  for (const MessageMembers::Vector& vector : members.vectors)
    message.parts.push_back(outline(vector.numbers.size));
  return message;
}

Message::Part Device::deliver(const Weights& numbers, const Encoding& encoding,
                              Departure departure) {
  departure.part.numbers = numbers;
  departure.part.encoding = encoding;
  departure.sender = this;
  departure.fault = fault_;
  if (privacy_->level == Privacy::Level::kClient && !is_server_) departure.clip = privacy_->clip;
  departure.masking = masking_;
  for (const StageAction& stage : choices_->delivery) stage(departure);
  return std::move(departure.part);
}

}  // namespace starling
