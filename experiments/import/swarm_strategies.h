#pragma once

#include "experiments/catalog.h"
#include "experiments/import/swarm_source.h"

namespace starling {

/// What the converted world means for its strategies.
struct SwarmSetting {
  int examples = 0;  ///< Of one device.
  int exchanges = 1;
  bool is_controlled = false;
  int largest_size = 1;  ///< Of the model.
};

/// The largest model-size of the strategies that are on, or 0.
int largest_variant_size(SwarmSource source, const Catalog& catalog);

/// The bits that an exponent stands for. From 64 up, all are full precision.
double bits_of_exponent(double exponent);

/// The entries of `sweep.together`: one for each strategy that is on, or for each of its
/// variants.
std::vector<Node> import_strategies(SwarmSource& source, const Catalog& catalog,
                                    const SwarmSetting& setting);

}  // namespace starling
