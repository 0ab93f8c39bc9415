#pragma once

#include "devices/api/device_setup.h"
#include "models/privacy/privacy.h"

namespace starling {

/// Reads and resolves a strategy's `secure_aggregation`, and adds its halves to `choices`. It gives
/// the stages that a client's uploads must pass for that, and for the run's privacy.
std::vector<DeliveryStage> read_protections(Settings& strategy, const Privacy& privacy,
                                            SharedChoices& choices);

/// Under privacy for clients, has a server that leaves it open how to sample do so by Poisson
/// draws.
void default_to_poisson(Chosen<Strategy>& strategy, const Privacy& privacy);

/// Refuses a secure aggregation that could not hide the uploads, or never succeed with this many
/// clients.
void check_secure_aggregation(const Chosen<Strategy>& strategy, const SharedChoices& choices,
                              int clients);

/// Why a strategy's server must see single uploads; empty if it need not.
std::string need_for_single_uploads(const Chosen<Strategy>& strategy, const SharedChoices& choices);

}  // namespace starling
