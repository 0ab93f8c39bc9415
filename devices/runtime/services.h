#pragma once

#include <functional>

#include "devices/api/host.h"
#include "devices/runtime/contact_end_estimator.h"
#include "devices/runtime/ledger.h"
#include "devices/runtime/population.h"
#include "sim/churn/presence.h"
#include "sim/engine/scheduler.h"
#include "sim/network/network.h"

namespace starling {

class Broadcasts;

/// What the parts of the runtime share. No strategy sees it.
struct Services {
  Scheduler* scheduler = nullptr;
  Network* network = nullptr;
  Presence* presence = nullptr;
  Population* population = nullptr;
  Ledger* ledger = nullptr;
  ContactEndEstimator* contact_ends = nullptr;
  Broadcasts* broadcasts = nullptr;  ///< Null if no strategy broadcasts.
  std::uint64_t seed = 0;
  std::function<void()> finish_round;
};

}  // namespace starling
