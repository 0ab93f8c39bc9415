// Public API.
#pragma once

#include <functional>
#include <vector>

#include "devices/api/message.h"
#include "models/compression.h"
#include "sim/settings/settings.h"

namespace starling {

class Device;

/// What is wrong with a faulty device.
struct Fault {
  enum class Kind : std::uint8_t { kNone, kFlipLabels, kFlipSigns, kNoise };
  Kind kind = Kind::kNone;
  double scale = 1;
};

/// Weights on their way out of a device. Each stage of delivery may change `part`.
struct Departure {
  Message::Part part;
  Device* sender = nullptr;
  Fault fault;
  /// What the codec has lost of earlier weights of this stream. Null without error feedback.
  Weights* codec_error = nullptr;
  bool is_to_a_shared_copy = false;  ///< See ModelChange.
  double clip = 0;  ///< Under privacy for clients, the longest that a client's change may be.
  const protection::Masking* masking = nullptr;  ///< Set for an upload to a secure aggregation.
};

using StageAction = std::function<void(Departure&)>;

/// Something that happens to all weights that leave a device, whether they go to a contact, a
/// neighbour, a server or a client.
struct DeliveryStage {
  /// Stages run in this order, and those of one place in the order in which they were added.
  enum class Place : std::uint8_t { kFault, kClip, kNoise, kCodec, kMask };

  Place place{};
  /// Every strategy gains these. Leave them unset by default, or every run gets another id.
  Schema parameters;
  /// What it does under a strategy's settings; empty if it does nothing there.
  std::function<StageAction(const Settings&)> make;
};

std::vector<DeliveryStage> builtin_delivery_stages();
/// The actions that apply under these settings, in order.
std::vector<StageAction> delivery_chain(std::vector<DeliveryStage> stages,
                                        const Settings& settings);

}  // namespace starling
