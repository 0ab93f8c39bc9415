#pragma once

#include "devices/profile.h"
#include "models/compression.h"
#include "models/op_fields.h"
#include "models/training.h"
#include "sim/settings/settings.h"

namespace starling {

struct Services;

/// What is wrong with a faulty device.
struct Fault {
  enum class Kind : std::uint8_t { kNone, kFlipLabels, kFlipSigns, kNoise };
  Kind kind = Kind::kNone;
  double scale = 1;
};

/// The parameters that any strategy may have, once they are read.
struct SharedChoices {
  std::optional<Compression> uplink;
  std::optional<Compression> downlink;
  AggregationRule aggregator;
};

/// All that a device is born with.
struct DeviceSetup {
  DeviceId id = kNobody;
  Profile profile;
  TrainSettings train;
  Labels goal;
  const Settings* settings = nullptr;  ///< Its strategy's parameters.
  Services* services = nullptr;
  const SharedChoices* choices = nullptr;
  Fault fault;
  int life = 0;  ///< How often it has crashed before.
};

}  // namespace starling
