#pragma once

#include "devices/api/device_setup.h"
#include "experiments/catalog.h"
#include "models/privacy/privacy.h"

namespace starling {

/// Reads a strategy's codecs, `aggregator`, `selection` and `secure_aggregation`, and resolves them
/// in its settings.
SharedChoices read_shared_choices(Chosen<Strategy>& strategy, const Catalog& catalog,
                                  const Privacy& privacy);

/// Whether a parameter of a federated strategy is one of its server.
bool is_of_the_server(const Strategy& strategy, const std::string& parameter);

}  // namespace starling
