#include <algorithm>

#include "devices/api/participant.h"
#include "models/ops/statistics.h"
#include "sim/io/strings.h"

// A stage is a function here, and a row in builtin_delivery_stages().

namespace starling {
namespace {

void apply_fault(Departure& leaving) {
  Weights& numbers = leaving.part.numbers;
  if (leaving.fault.kind == Fault::Kind::kFlipSigns)
    numbers = scale_trained(-leaving.fault.scale, numbers);
  if (leaving.fault.kind == Fault::Kind::kNoise)
    numbers = add_noise(numbers, leaving.fault.scale, leaving.sender->draw_key("noise"));
}

/// Later stages then measure only what travels.
void clear_private_parameters(Departure& leaving) {
  Message::Part& part = leaving.part;
  if (!part.left_out.empty())
    part.numbers = with_parameters(part.numbers, part.left_out, 0 * part.numbers);
}

/// What makes up for the numbers that random-k drops.
double rescaling_of(const Message::Part& part) {
  return static_cast<double>(part.left_out.trained_outside(part.numbers.layout())) /
         static_cast<double>(part.encoding.detail);
}

/// The numbers are encoded when they are sent, unless the sender needs to know what arrives.
void apply_codec(Departure& leaving) {
  Message::Part& part = leaving.part;
  if (part.encoding.is_floating() && leaving.codec_error == nullptr && !leaving.is_to_a_shared_copy)
    return;
  const CodecDescriptor& codec = part.encoding.descriptor();
  if (codec.takes_only_changes && !part.is_change) {
    throw std::invalid_argument(
        text("it sends a model through the codec {}, which leaves nothing of one. Send a change, "
             "or use uniform",
             codec.name));
  }
  if (codec.draws) part.key = leaving.sender->draw_key("codec");
  Weights* const error = leaving.codec_error;
  if (error == nullptr && !leaving.is_to_a_shared_copy) {
    if (part.encoding.is_rescaled && part.is_change)
      part.numbers = scale_trained(rescaling_of(part), part.numbers);
    return;
  }
  if (error != nullptr && error->size == part.numbers.size) part.numbers = part.numbers + *error;
  const Weights meant = part.numbers;
  const std::int64_t count = part.left_out.trained_outside(meant.layout());
  part.numbers =
      scale_trained(codec.contraction ? codec.contraction(count, part.encoding) : 1, meant);
  part.decoded = transmit(part.numbers, part.encoding, part.key, part.left_out);
  if (error != nullptr) *error = without_statistics(meant - *part.decoded);
}

}  // namespace

std::vector<DeliveryStage> builtin_delivery_stages() {
  using enum DeliveryStage::Place;
  return {sender_stage(kFault, apply_fault), sender_stage(kFault, clear_private_parameters),
          sender_stage(kCodec, apply_codec)};
}

DeliveryChain::DeliveryChain(std::vector<DeliveryStage> stages, const Settings& settings) {
  std::ranges::stable_sort(stages, {}, &DeliveryStage::place);
  for (const DeliveryStage& stage : stages) {
    if (auto half = stage.make ? stage.make(settings) : nullptr)
      on_departure.push_back(std::move(half));
    if (auto half = stage.make_receiver ? stage.make_receiver(settings) : nullptr)
      on_arrival.push_back(std::move(half));
  }
}

}  // namespace starling
