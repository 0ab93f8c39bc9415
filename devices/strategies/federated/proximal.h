#pragma once

#include "devices/api/device.h"

namespace starling {

/// The loss gains strength/2 |w - anchor|², so each gradient gains strength (w - anchor).
inline LocalTrainingOptions pulled_towards(const Weights& anchor, double strength) {
  return {.extra_l2 = strength, .correction = {.offset = -strength * anchor}};
}

}  // namespace starling
