#include "experiments/config/fingerprint.h"

#include <set>
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

/// Files count by their content, so that a run has the same fingerprint in any folder.
void replace_paths_by_hashes(Node& node, const std::map<std::string, std::string>& inputs) {
  if (const auto input = inputs.find(node.text); input != inputs.end()) node.text = input->second;
  for (Node& item : node.items) replace_paths_by_hashes(item, inputs);
}

std::string decisive_text(Node config, const std::map<std::string, std::string>& inputs) {
  const Node* runtime = config.find("runtime");
  const auto setting = [&](const char* key) {
    return runtime != nullptr && runtime->find(key) != nullptr ? runtime->find(key)->text : "";
  };
  const std::string arithmetic = setting("dtype") + (setting("tf32") == "true" ? " tf32" : "");
  for (const char* key : {"name", "runtime", "output"}) config.erase(key);
  if (Node* data = config.find("data")) {
    for (const char* key : {"path", "test_path"}) data->erase(key);
  }
  replace_paths_by_hashes(config, inputs);
  return to_flow_yaml(config) + " " + arithmetic;
}

bool mentions(const Node& node, const std::vector<std::string>& names) {
  return (node.is_scalar() && std::ranges::count(names, slug(node.text)) > 0) ||
         std::ranges::any_of(node.items, [&](const Node& item) { return mentions(item, names); });
}

}  // namespace

void note_plugins(Plan& plan, const Catalog& catalog) {
  Node unnamed = plan.resolved;
  unnamed.erase("name");
  plan.provenance.plugin_hashes = catalog.plugins;
  for (const LoadedPlugin& plugin : catalog.loaded_plugins) {
    // One that adds no name may have changed anything.
    if (!plugin.names.empty() && !mentions(unnamed, plugin.names)) continue;
    plan.provenance.plugins.push_back(plugin.path);
    plan.provenance.plugin_hashes += plugin.sha256;
  }
}

std::string fingerprint_of(const Plan& plan, const Node& stop) {
  Node config = plan.resolved;
  config.set("stop", stop);
  return sha256(decisive_text(std::move(config), plan.provenance.inputs) + " " +
                plan.problem.data->digest + plan.provenance.plugin_hashes);
}

std::string run_id(const Plan& plan, const std::string& fingerprint) {
  return slug(text("{}-{}", slug(plan.world.strategy_names.front()), fingerprint.substr(0, 10)));
}

std::string config_hash(const Node& resolved, const std::map<std::string, std::string>& inputs) {
  std::set<std::string> contents;
  for (const auto& [path, hash] : inputs) contents.insert(hash);
  return sha256(decisive_text(resolved, inputs) + joined({contents.begin(), contents.end()}));
}

}  // namespace starling
