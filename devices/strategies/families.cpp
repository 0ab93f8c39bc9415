#include "devices/strategies/families.h"

#include "devices/api/delivery.h"
#include "models/ops/tracing/halves.h"
#include "models/ops/tracing/low_rank.h"
#include "models/spec/hidden_values.h"
#include "sim/io/strings.h"

namespace starling {

Schema aggregator_parameter() {
  return {{"aggregator", Type::kStructure, "mean",
           "How it averages: see 'starling list aggregators'."}};
}

void require_features(const Settings& /*settings*/, const StrategyScope& scope) {
  std::set<std::int64_t> counts;
  for (const int size : scope.sizes)
    counts.insert(-count_of(shape_at(scope.architecture->at(size), kFeatures)));
  if (counts.size() > 1)
    throw std::invalid_argument(
        text("its devices' features must be equally many, but some have {} and others {}",
             *counts.begin(), *counts.rbegin()));
}

void require_untrained(const Settings& /*settings*/, const StrategyScope& scope) {
  if (scope.is_pretrained)
    throw std::invalid_argument(
        "it draws its further models at random, so the first cannot be a trained one; leave out "
        "model.init and model.pretrain");
}

void require_low_rank_pairs(const Settings& settings, const StrategyScope& scope) {
  const LowRankPairs tried(scope.layout(), settings);
}

void require_a_cut(const Settings& settings, const StrategyScope& scope) {
  const ModelHalves tried(scope.layout(), settings);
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
  add_moon(registry);
  add_feddyn(registry);
  add_fedsam(registry);
  add_fedlc(registry);
  add_fedproto(registry);
  add_feddf(registry);
  add_fedmd(registry);
  add_ifca(registry);
  add_split_learning(registry);
  add_flexlora(registry);
  return registry;
}

}  // namespace starling
