#include "devices/strategies/families.h"

#include "devices/api/delivery.h"

namespace starling {

Schema aggregator_parameter() {
  return {{"aggregator", Type::kStructure, "mean",
           "How it averages: see 'starling list aggregators'."}};
}

StrategyRegistry builtin_strategies() {
  StrategyRegistry registry(
      "strategy", "name",
      {{"uplink", Type::kStructure, kUnset,
        "A codec for what a device would send at full precision: see 'starling list codecs'."},
       {"downlink", Type::kStructure, kUnset,
        "The same for what its server sends, or for the gradients that it asks for."}});
  for (const DeliveryStage& stage : builtin_delivery_stages())
    registry.add_shared(stage.parameters);
  add_basic_strategies(registry);
  add_opportunistic_strategies(registry);
  add_hetero_strategies(registry);
  add_quantization_strategies(registry);
  add_droppcl_strategies(registry);
  add_gossip(registry);
  add_broadcast_gossip(registry);
  add_mobile_federated(registry);
  add_federated_baselines(registry);
  add_scaffold(registry);
  add_server_updates(registry);
  add_asynchronous_federated(registry);
  add_mixed_widths(registry);
  add_decentralized(registry);
  add_choco_sgd(registry);
  add_hierarchical(registry);
  add_ditto(registry);
  add_pfedme(registry);
  add_per_fedavg(registry);
  add_personal_layers(registry);
  add_gossip_learning(registry);
  return registry;
}

}  // namespace starling
