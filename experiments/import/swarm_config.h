#pragma once

#include "experiments/catalog.h"

namespace starling {

/// Whether a tree is one of the JSON configs of UT-MPC's swarm simulator.
bool is_swarm_config(const Node& config);

struct Imported {
  Node config;
  std::vector<std::string> notes;  ///< What could not be carried over, and what to do about it.
};

/// docs/importing.md gives the conversions.
Imported import_swarm_config(const Node& original, const Catalog& catalog);

}  // namespace starling
