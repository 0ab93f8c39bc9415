#pragma once

#include "devices/profile.h"
#include "models/training.h"
#include "sim/settings/settings.h"

namespace starling {

struct Services;

/// All that a device is born with.
struct DeviceSetup {
  DeviceId id = kNobody;
  Profile profile;
  TrainSettings train;
  Labels goal;
  const Settings* settings = nullptr;  ///< Its strategy's parameters.
  Services* services = nullptr;
};

}  // namespace starling
