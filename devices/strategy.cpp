#include "devices/strategy.h"

#include "devices/families.h"

namespace starling {

StrategyRegistry builtin_strategies() {
  StrategyRegistry registry("strategy");
  add_basic_strategies(registry);
  add_fedavg(registry);
  add_gossip(registry);
  add_droppcl_strategies(registry);
  return registry;
}

}  // namespace starling
