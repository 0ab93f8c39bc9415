#include "tests/support/worlds/catalog_worlds.h"

#include "sim/io/strings.h"

namespace starling {

const Assignments kLowRankModel{
    "model={name: layers, layers: [{dense: 2}, {dense: 6}, relu], sizes: 3}",
    "strategy.factor_a=0.weight", "strategy.factor_b=1.weight"};

std::vector<StrategyInWorld> every_strategy(const Catalog& catalog) {
  std::vector<StrategyInWorld> all;
  for (const Description& entry : catalog.strategies.descriptions()) {
    const Strategy* strategy = catalog.strategies.choose(Node::string(entry.name), "").maker;
    Assignments assignments{text("strategy={{name: \"{}\"}}", entry.name), "stop={rounds: 3}"};
    if (!strategy->make_server) assignments.emplace_back("contacts=ring");
    if (const auto* kind = strategy->as<ContactStrategy>();
        kind != nullptr && !kind->partner.empty()) {
      assignments.push_back(
          text("devices.strategy={{cycle: [\"{}\", \"{}\"]}}", entry.name, kind->partner));
    }
    if (strategy->needs_public_examples) assignments.emplace_back("data.public=0.2");
    if (entry.name == "feddf") assignments.emplace_back("strategy.server_steps=3");
    if (entry.name == "flexlora") assignments = assignments + kLowRankModel;
    // Some models must have been mixed by the end.
    for (const char* key : {"updates", "buffer"}) {
      if (std::ranges::count(entry.parameters, key, &Parameter::name) > 0)
        assignments.push_back(text("strategy.{}=2", key));
    }
    all.push_back({entry.name, strategy, std::move(assignments)});
  }
  return all;
}

Assignments operator+(Assignments first, const Assignments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool is_accepted(Experiment& experiment, const Assignments& assignments) {
  try {
    experiment.plan(assignments);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace starling
