#pragma once

#include <string>

#include "devices/strategy.h"
#include "sim/random.h"
#include "sim/text/strings.h"

namespace starling {

/// A whole small config that the seed picks: any mix of strategies, contacts and network.
inline std::string random_world(int seed, bool for_dry_run) {
  Random random(random_key(seed, "random world"));
  const auto pick = [&](const std::vector<std::string>& options) {
    return options[random.below(std::ssize(options))];
  };
  const StrategyRegistry strategies = builtin_strategies();
  std::vector<std::string> peers;
  std::vector<std::string> federated;
  for (const Description& entry : strategies.descriptions()) {
    const Strategy& strategy = *strategies.choose(Node::string(entry.name), "").maker;
    if (for_dry_run && entry.name == "dyn mixed dropout") continue;
    if (strategy.pace != Pace::kContacts || strategy.needs_sgd) continue;
    (strategy.make_server ? federated : peers).push_back(slug(entry.name));
  }
  std::string config = text("seed: {}\n", seed) + R"(
data:
  name: synthetic
  features: 4
  classes: 3
  examples: 90
  test_examples: 12
  partition: {kind: labels, labels: 2, examples: 7}
evaluate: {every: 20s}
stop: {time: 1min, rounds: 30}
output: {transfers: true, models: true}
)";
  config += text("train: {{optimizer: {}, batch_size: {}, l2: 0.01}}\n", pick({"sgd", "adam"}),
                 pick({"3", "full"}));
  config += text("network: {{bandwidth: 100kbps, latency: {}, loss: {}, precision: {}}}\n",
                 pick({"0", "50ms"}), pick({"0", "0.2"}), pick({"float16", "float32", "float64"}));
  config += text("contacts: {{kind: {}, when_busy: {}, hold: {}}}\n",
                 pick({"star", "random-pairs, every: 5s", "sequence, duration: 4s, repeat: 3",
                       "levy-walk, area: [40m, 40m], range: 12m",
                       "random-waypoint, area: [60m, 60m], range: 15m, speed: 4m/s"}),
                 pick({"wait", "skip", "parallel"}), pick({"exchange", "contact"}));
  if (random.below(3) == 0)
    config += "availability: {kind: on-off, mean_on: 9s, mean_off: 3s, crash: 0.3}\n";
  if (random.below(5) == 0)
    return config + text(
                        "strategy: {}\ndevices: {{count: 6, size: 1, step_time: {{uniform: [0, "
                        "1s]}}, compute_watts: 1W, battery: 9J}}\n",
                        pick({"gossip", "b-gossip", "fedbuff"}));
  config += "devices:\n";
  for (int group = 0; group < 3; ++group) {
    const bool is_federated = group == 0 && random.below(4) == 0;
    config += text(
        "  - {{count: 2, strategy: {}, size: {}, power: {{uniform: [0, 3]}}, max_bits: {}, "
        "step_time: {}, uplink: {}}}\n",
        pick(is_federated ? federated : peers), pick({"1", "2"}), pick({"8", "64"}),
        pick({"0", "300ms"}), pick({"unlimited", "60kbps"}));
  }
  return config;
}

}  // namespace starling
