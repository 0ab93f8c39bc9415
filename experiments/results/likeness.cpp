#include "experiments/results/likeness.h"

#include <set>
#include "experiments/config/plan/fingerprint.h"
#include "experiments/config/yaml_reader.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

void add_changes(const Node* was, const Node* now, const std::string& path,
                 std::vector<ConfigChange>& changes) {
  if (was != nullptr && now != nullptr && was->is_map() && now->is_map()) {
    std::set<std::string> keys;
    for (const Node* map : {was, now}) {
      for (const Node& item : map->items) keys.insert(item.key);
    }
    for (const std::string& key : keys) {
      if (path.empty() && (key == "name" || key == "output")) continue;
      add_changes(was->find(key), now->find(key), path.empty() ? key : path + "." + key, changes);
    }
    return;
  }
  const auto shown = [](const Node* value) {
    return value != nullptr ? to_flow_yaml(*value) : "not set";
  };
  if (shown(was) != shown(now)) changes.push_back({path, shown(was), shown(now)});
}

/// All that decides a stored run's results, but for its seed.
Node config_of_setting(const StoredRun& run) {
  Node config = read_yaml_file(run.folder + "/config.yaml");
  const Node* data = config.find("data");
  // A data set goes by its content, and the name of its folder does not matter.
  std::set<std::string> contents;
  for (const char* key : {"path", "test_path"}) {
    const Node* path = data != nullptr ? data->find(key) : nullptr;
    for (const auto& [input, hash] : run.manifest.inputs) {
      if (path != nullptr && input.starts_with(path->text)) contents.insert(hash.substr(0, 10));
    }
  }
  // A function may make other weights for each seed, so a module from Python goes by its name.
  std::map<std::string, std::string> files = run.manifest.inputs;
  if (const Node* model = config.find("model"); model != nullptr && model->find("name") != nullptr)
    files.erase(model->find("name")->text);
  config = decisive_config(std::move(config), files);
  config.erase("seed");
  if (Node* section = config.find("data"))
    section->set("content", Node::string(joined({contents.begin(), contents.end()})));
  return config;
}

bool lies_within(const std::string& key, const std::string& outer) {
  return key == outer || key.starts_with(outer + ".");
}

[[noreturn]] void refuse_to_merge(const StoredRun& run, const StoredRun& other,
                                  const ConfigChange& change, const char* consequence) {
  throw InputError({run.folder},
                   text("its {} is {}, but that of {} is {}, so {}; give each folder a report of "
                        "its own",
                        change.key, change.now, other.folder, change.was, consequence));
}

/// The keys that the tables would not show, between runs of two settings.
std::vector<std::string> hidden_changes(const StoredRun& run, const StoredRun& other,
                                        const std::vector<std::string>& swept_keys) {
  std::vector<std::string> hidden;
  for (const ConfigChange& change :
       changes_between(config_of_setting(other), config_of_setting(run))) {
    // A swept value can change the defaults of the keys beside it.
    const std::string section = split(change.key, '.').front();
    bool is_shown = false;
    bool may_follow = false;
    for (std::size_t i = 0; i < swept_keys.size(); ++i) {
      if (run.swept_values[i] == other.swept_values[i]) continue;
      is_shown = is_shown || lies_within(change.key, swept_keys[i]) ||
                 lies_within(swept_keys[i], change.key);
      may_follow = may_follow || lies_within(swept_keys[i], section) ||
                   (swept_keys[i] == "task" && section == "data");
    }
    if (is_shown) continue;
    if (!may_follow && (section == "task" || section == "data" || section == "stop"))
      refuse_to_merge(run, other, change, "their scores do not answer one question");
    hidden.push_back(change.key);
  }
  return hidden;
}

}  // namespace

void RoundsCheck::add(const std::string& strategy, const std::string& kind, const Node& config) {
  const Node* stop = config.find("stop");
  const Node* rounds = stop != nullptr ? stop->find("rounds") : nullptr;
  if (rounds == nullptr) return;
  const auto& [first, first_kind] =
      first_by_stop_.try_emplace(rounds->text, strategy, kind).first->second;
  if (kind == first_kind) return;
  const auto round_of = [](const std::string& name, const std::string& what) {
    return what.empty() ? name + " has no rounds" : text("a round of {} is {}", name, what);
  };
  throw InputError(
      rounds->where,
      text("stop.rounds does not mean the same for all runs, since {}, but {}. Give stop.time in "
           "its place, with a devices.step_time if nothing takes time yet",
           round_of(first, first_kind), round_of(strategy, kind)));
}

std::vector<ConfigChange> changes_between(const Node& was, const Node& now) {
  std::vector<ConfigChange> changes;
  add_changes(&was, &now, "", changes);
  return changes;
}

std::vector<std::string> check_merged_runs(const StoredStudy& study,
                                           const std::map<std::string, std::size_t>& origins) {
  RoundsCheck rounds;
  std::map<std::vector<std::string>, const StoredRun*> first_of_setting;
  std::set<std::size_t> compared;
  std::set<std::string> hidden;
  for (const StoredRun& run : study.runs) {
    rounds.add(run.cell("strategy"), run.manifest.kind_of_round,
               read_yaml_file(run.folder + "/config.yaml"));
    const std::size_t origin = origins.at(run.id);
    const StoredRun& peer =
        *first_of_setting.try_emplace(study.setting_of(run.swept_values), &run).first->second;
    if (origins.at(peer.id) != origin) {
      const std::vector<ConfigChange> changes =
          changes_between(config_of_setting(peer), config_of_setting(run));
      if (!changes.empty())
        refuse_to_merge(run, peer, changes.front(), "they are not seeds of one setting");
      compared.insert(origin);
    } else if (compared.insert(origin).second) {
      for (const std::string& key : hidden_changes(run, study.runs.front(), study.index.swept_keys))
        hidden.insert(key);
    }
  }
  return {hidden.begin(), hidden.end()};
}

}  // namespace starling
