#include <algorithm>

#include "devices/api/device.h"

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

void clip_change(Departure& leaving) {
  Message::Part& part = leaving.part;
  if (leaving.clip > 0 && part.is_change)
    part.numbers = protection::clipped(part.numbers, leaving.clip);
}

/// What makes up for the numbers that random-k drops.
double rescaling_of(const Message::Part& part) {
  return static_cast<double>(part.left_out.trained_outside(part.numbers.layout())) /
         static_cast<double>(part.encoding.detail);
}

/// The numbers are encoded when they are sent, unless the sender needs to know what arrives.
void apply_codec(Departure& leaving) {
  Message::Part& part = leaving.part;
  if (part.encoding.codec == Codec::kSign && !part.is_change) {
    throw std::invalid_argument(
        "it sends a model through the codec sign, which leaves nothing of one. Send a change, or "
        "use "
        "uniform");
  }
  if (part.encoding.has_detail()) part.key = leaving.sender->draw_key("codec");
  Weights* const error = leaving.codec_error;
  if (error == nullptr && !leaving.is_to_a_shared_copy) {
    if (part.encoding.is_rescaled && part.is_change)
      part.numbers = scale_trained(rescaling_of(part), part.numbers);
    return;
  }
  if (error != nullptr && error->size == part.numbers.size) part.numbers = part.numbers + *error;
  const Weights meant = part.numbers;
  const std::int64_t count = part.left_out.trained_outside(meant.layout());
  part.numbers = scale_trained(contraction_factor(part.encoding, count), meant);
  part.decoded = transmit(part.numbers, part.encoding, part.key, part.left_out);
  if (error != nullptr) *error = without_statistics(meant - *part.decoded);
}

void apply_masks(Departure& leaving) {
  if (leaving.masking == nullptr) return;
  Message::Part& part = leaving.part;
  part.encoding = {Codec::kMasked, 32};
  if (leaving.masking->cuts_off) {
    leaving.sender->log_metric("secure_aggregation_cuts",
                               protection::count_beyond(part.numbers, leaving.masking->range));
  }
  part.decoded = protection::masked(part.numbers, *leaving.masking);
}

DeliveryStage always(DeliveryStage::Place place, const StageAction& action) {
  return {.place = place, .make = [action](const Settings& /*settings*/) { return action; }};
}

}  // namespace

std::vector<DeliveryStage> builtin_delivery_stages() {
  using enum DeliveryStage::Place;
  return {always(kFault, apply_fault), always(kFault, clear_private_parameters),
          always(kClip, clip_change), always(kCodec, apply_codec), always(kMask, apply_masks)};
}

std::vector<StageAction> delivery_chain(std::vector<DeliveryStage> stages,
                                        const Settings& settings) {
  std::ranges::stable_sort(stages, {}, &DeliveryStage::place);
  std::vector<StageAction> chain;
  for (const DeliveryStage& stage : stages) {
    if (StageAction action = stage.make(settings)) chain.push_back(std::move(action));
  }
  return chain;
}

}  // namespace starling
