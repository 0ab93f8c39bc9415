#pragma once

#include "devices/strategy.h"

// The built-in strategies, as builtin_strategies() adds them.

namespace starling {

void add_basic_strategies(StrategyRegistry& registry);
void add_fedavg(StrategyRegistry& registry);
void add_gossip(StrategyRegistry& registry);
void add_droppcl_strategies(StrategyRegistry& registry);

}  // namespace starling
