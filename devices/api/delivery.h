// Public API.
#pragma once

#include <functional>
#include <vector>

#include "devices/messaging/message.h"
#include "models/codecs/compression.h"
#include "sim/settings/settings.h"

namespace starling {

class Participant;

/// What is wrong with a faulty device.
struct Fault {
  enum class Kind : std::uint8_t { kNone, kFlipLabels, kFlipSigns, kNoise };
  Kind kind = Kind::kNone;
  double scale = 1;
};

/// Weights on their way out of a device. Each stage of delivery may change `part`.
struct Departure {
  Message::Part part;
  Participant* sender = nullptr;
  Fault fault;
  /// What the codec has lost of earlier weights of this stream. Null without error feedback.
  Weights* codec_error = nullptr;
  bool is_to_a_shared_copy = false;  ///< See ModelChange.
  // These two are null unless the weights are part of a reply of Outbox::pack_reply.
  const Message* request = nullptr;
  Message::Unconfirmed* unconfirmed = nullptr;
};

using StageAction = std::function<void(Departure&)>;

/// Something that happens to all weights that leave a device, whether they go to a contact, a
/// neighbour, a server or a client. It has a sender's half, and may have a receiver's half.
struct DeliveryStage {
  /// Senders' halves run in this order, and those of one place in the order in which they were
  /// added. Receivers' halves run after decoding, in the opposite order.
  enum class Place : std::uint8_t { kFault, kClip, kNoise, kCodec, kMask };

  Place place{};
  /// Every strategy gains these.
  Schema parameters;
  /// What each half does under a strategy's settings; empty if it does nothing there.
  std::function<StageAction(const Settings&)> make;
  std::function<Message::ArrivalAction(const Settings&)> make_receiver;
};

/// The halves that act under one strategy's settings.
struct DeliveryChain {
  DeliveryChain() = default;
  DeliveryChain(std::vector<DeliveryStage> stages, const Settings& settings);

  std::vector<StageAction> on_departure;
  std::vector<Message::ArrivalAction> on_arrival;
};

/// A stage without parameters, and without a receiver's half.
inline DeliveryStage sender_stage(DeliveryStage::Place place, StageAction action) {
  return {.place = place, .make = [action = std::move(action)](const Settings&) { return action; }};
}

std::vector<DeliveryStage> builtin_delivery_stages();

}  // namespace starling
