#pragma once

#include "devices/api/strategy.h"

namespace starling {

// The built-in strategies, as builtin_strategies() adds them.

void add_basic_strategies(StrategyRegistry& registry);
void add_opportunistic_strategies(StrategyRegistry& registry);
void add_hetero_strategies(StrategyRegistry& registry);
void add_quantization_strategies(StrategyRegistry& registry);
void add_droppcl_strategies(StrategyRegistry& registry);
void add_gossip(StrategyRegistry& registry);
void add_broadcast_gossip(StrategyRegistry& registry);
void add_mobile_federated(StrategyRegistry& registry);
void add_federated_baselines(StrategyRegistry& registry);
void add_scaffold(StrategyRegistry& registry);
void add_server_updates(StrategyRegistry& registry);
void add_asynchronous_federated(StrategyRegistry& registry);
void add_mixed_widths(StrategyRegistry& registry);
void add_decentralized(StrategyRegistry& registry);
void add_choco_sgd(StrategyRegistry& registry);
void add_hierarchical(StrategyRegistry& registry);
void add_ditto(StrategyRegistry& registry);
void add_pfedme(StrategyRegistry& registry);
void add_per_fedavg(StrategyRegistry& registry);
void add_personal_layers(StrategyRegistry& registry);
void add_gossip_learning(StrategyRegistry& registry);
void add_moon(StrategyRegistry& registry);
void add_feddyn(StrategyRegistry& registry);
void add_fedsam(StrategyRegistry& registry);
void add_fedlc(StrategyRegistry& registry);
void add_fedproto(StrategyRegistry& registry);
void add_feddf(StrategyRegistry& registry);
void add_fedmd(StrategyRegistry& registry);
void add_ifca(StrategyRegistry& registry);
void add_split_learning(StrategyRegistry& registry);
void add_flexlora(StrategyRegistry& registry);

}  // namespace starling
