#pragma once

#include "devices/api/server.h"

namespace starling {

/// Up to `count` of the clients, drawn one after another with chances in proportion to their
/// weights. One of no weight is never drawn.
std::vector<DeviceId> draw_by_weight(const std::map<DeviceId, double>& weights, int count,
                                     Random random);

void add_oort(SelectorRegistry& registry);

}  // namespace starling
