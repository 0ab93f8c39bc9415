#pragma once

#include "experiments/catalog.h"
#include "experiments/import/swarm_source.h"

namespace starling {

/// Whether a tree is one of the JSON configs of UT-MPC's swarm simulator.
bool is_swarm_config(const Node& config);

struct Imported {
  Node config;
  std::vector<std::string> notes;  ///< What could not be carried over, and what to do about it.
};

/// docs/importing.md gives the conversions.
Imported import_swarm_config(const Node& original, const Catalog& catalog);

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
