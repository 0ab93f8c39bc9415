#include "experiments/config/plan/fingerprint.h"

#include <algorithm>

#include "sim/base/log.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

void replace_paths_by_hashes(Node& node, const std::map<std::string, std::string>& inputs) {
  if (const auto input = inputs.find(node.text); input != inputs.end()) node.text = input->second;
  for (Node& item : node.items) replace_paths_by_hashes(item, inputs);
}

void erase_inert_defaults(Node& node) {
  std::erase_if(node.items, [](const Node& item) { return item.is_inert; });
  for (Node& item : node.items) erase_inert_defaults(item);
}

bool mentions(const Node& node, const std::vector<std::string>& names) {
  return (node.is_scalar() && std::ranges::count(names, slug(node.text)) > 0) ||
         std::ranges::any_of(node.items, [&](const Node& item) { return mentions(item, names); });
}

std::string hash_of(const Plan& plan, const Provenance& provenance, const Node& stop) {
  Node config = plan.resolved;
  config.set("stop", stop);
  return sha256(text("{} {} {}{}", kResultsRevision,
                     to_flow_yaml(decisive_config(std::move(config), provenance.inputs)),
                     plan.problem.data->digest, provenance.plugin_hashes));
}

}  // namespace

Node decisive_config(Node config, const std::map<std::string, std::string>& inputs) {
  for (const char* key : {"name", "output"}) config.erase(key);
  if (Node* runtime = config.find("runtime")) {
    std::erase_if(runtime->items,
                  [](const Node& item) { return item.key != "dtype" && item.key != "tf32"; });
  }
  if (Node* data = config.find("data")) {
    for (const char* key : {"path", "test_path"}) data->erase(key);
  }
  erase_inert_defaults(config);
  replace_paths_by_hashes(config, inputs);
  return config;
}

Provenance provenance_of(const Plan& plan, const Catalog& catalog) {
  Provenance provenance = plan.provenance;
  Node unnamed = plan.resolved;
  unnamed.erase("name");
  provenance.plugin_hashes = catalog.plugins;
  for (const LoadedPlugin& plugin : catalog.loaded_plugins) {
    // One that adds no name may have changed anything.
    if (!plugin.names.empty() && !mentions(unnamed, plugin.names)) continue;
    provenance.plugins.push_back(plugin.path);
    provenance.plugin_hashes += plugin.sha256;
    if (plugin.unseen_input.empty()) continue;
    provenance.unseen_input = plugin.path + " uses " + plugin.unseen_input;
    log_warning("this run cannot be resumed: " + provenance.unseen_input);
  }
  provenance.fingerprint = hash_of(plan, provenance, *plan.resolved.find("stop"));
  return provenance;
}

std::string fingerprint_of(const Plan& plan, const Node& stop) {
  return hash_of(plan, plan.provenance, stop);
}

std::string run_id(const Plan& plan, const std::string& fingerprint) {
  return slug(text("{}-{}", slug(plan.world.strategy_names.front()), fingerprint.substr(0, 10)));
}

}  // namespace starling
