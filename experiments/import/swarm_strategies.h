#pragma once

#include "experiments/catalog.h"
#include "experiments/import/swarm_source.h"

namespace starling {

/// What the converted world means for its strategies.
struct SwarmSetting {
  int examples = 0;  ///< Of one device.
  int exchanges = 1;
  bool is_controlled = false;
};

/// The entries of `sweep.together` as YAML: one for each strategy that is on, or for each of its
/// variants.
std::vector<std::string> import_strategies(SwarmSource& source, const Catalog& catalog,
                                           const SwarmSetting& setting);

}  // namespace starling
