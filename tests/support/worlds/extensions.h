#pragma once

#include "experiments/catalog.h"

namespace starling {

/// The built-in names, and some that use every hook which no built-in strategy does:
/// - the manual's by-loss, private-head and drift;
/// - private-gossip and private-d-psgd, which keep their last layer at contacts and in rounds;
/// - clusters, with a server for each half of the devices;
/// - two-tier, with a third server above those two;
/// - a stage of delivery that multiplies all that is sent by `scale_sent`.
Catalog extended_catalog();

}  // namespace starling
