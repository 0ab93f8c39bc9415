#include "experiments/resume.h"

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>
#include "experiments/config/fingerprint.h"
#include "experiments/config/schemas.h"
#include "experiments/config/yaml_reader.h"
#include "experiments/output/damage.h"
#include "experiments/output/stored_study.h"
#include "experiments/version.h"
#include "sim/log.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

void list_changes(const Node* was, const Node* now, const std::string& path,
                  std::vector<std::string>& changes) {
  if (was != nullptr && now != nullptr && was->is_map() && now->is_map()) {
    std::set<std::string> keys;
    for (const Node* map : {was, now}) {
      for (const Node& item : map->items) keys.insert(item.key);
    }
    for (const std::string& key : keys) {
      if (path.empty() && (key == "name" || key == "output")) continue;
      // A runtime key that an earlier release lacked is no change, unless it alters the numbers.
      if (path == "runtime" && was->find(key) == nullptr &&
          !(key == "tf32" && now->find(key)->is("true")))
        continue;
      list_changes(was->find(key), now->find(key), path.empty() ? key : path + "." + key, changes);
    }
    return;
  }
  const auto shown = [](const Node* value) {
    return value != nullptr ? to_flow_yaml(*value) : "not set";
  };
  if (shown(was) != shown(now))
    changes.push_back(text("{} was {}, and is now {}", path, shown(was), shown(now)));
}

Stop stop_of(const Node& section) {
  const Settings settings(section, section_schema("stop"), "stop");
  Stop stop;
  if (settings.has("time")) stop.time = settings.time("time");
  if (settings.has("rounds")) stop.rounds = settings.integer("rounds");
  return stop;
}

bool stops_sooner(const Node& stored, const Node& wanted) {
  const auto has_same_target = [&](const std::string& metric) {
    const auto target = [&](const Node& section) {
      return section.find(metric) != nullptr ? section.find(metric)->text : "";
    };
    return target(stored) == target(wanted);
  };
  const Stop was = stop_of(stored);
  const Stop now = stop_of(wanted);
  return std::ranges::all_of(known_metrics(), has_same_target) && was.time <= now.time &&
         was.rounds <= now.rounds && (was.time < now.time || was.rounds < now.rounds);
}

/// What differs where the configs do not. An unfinished run has no record of its inputs.
std::string change_of_inputs(const std::optional<StoredManifest>& stored, const Plan& plan) {
  std::vector<std::string> files;
  for (const auto& [path, hash] : plan.provenance.inputs) {
    if (!stored || !stored->inputs.contains(path) || stored->inputs.at(path) != hash)
      files.push_back(path);
  }
  if (!files.empty() && (stored || plan.provenance.plugins.empty()))
    return "the content of an input file has changed, one of: " + joined(files);
  if (plan.provenance.plugins.empty()) return "they were made with other plug-ins or input files";
  if (files.empty())
    return "a plug-in that they use has changed, one of: " + joined(plan.provenance.plugins);
  return text("a plug-in or an input file has changed, one of: {}, {}",
              joined(plan.provenance.plugins), joined(files));
}

std::optional<StoredManifest> manifest_if_whole(const std::string& run_folder) {
  try {
    std::optional<StoredManifest> manifest = read_manifest(run_folder);
    if (manifest) require_whole(run_folder, *manifest, ResultFiles::kAll);
    return manifest;
  } catch (const DamagedResult& damage) {
    log_warning(damage.damage() + ", so this run is made again");
    return std::nullopt;
  }
}

}  // namespace

Resumption::Resumption(std::string folder) : folder_(std::move(folder)) {
  std::set<std::string> ids;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder_ + "/runs", missing))
    ids.insert(entry.path().filename());
  for (const std::string& id : ids) {
    if (id == slug(id)) read_stored_run(id);
  }
}

void Resumption::read_stored_run(const std::string& id) {
  const std::string place = folder_ + "/" + run_folder(id);
  try {
    const Node config = read_yaml_file(place + "/config.yaml");
    if (config.find("stop") == nullptr) return;
    const Node stop = Settings(*config.find("stop"), section_schema("stop"), "stop").resolved();
    stored_stops_.emplace(to_flow_yaml(stop), stop);
    if (std::optional<StoredManifest> manifest = read_manifest(place))
      finished_by_config_.emplace(config_hash(config, manifest->inputs), Twin{id, *manifest});
  } catch (const InputError&) {
    return;  // It matches nothing. If the config wants it by its id, is_done() names the damage.
  }
}

void Resumption::add(const Plan& plan) {
  Match& match = matches_.emplace_back();
  const auto [first, last] =
      finished_by_config_.equal_range(config_hash(plan.resolved, plan.provenance.inputs));
  for (const auto& [hash, twin] : std::ranges::subrange(first, last)) {
    // A plug-in must be built again for each build of Starling, so that alone is no change.
    if (twin.manifest.build != starling_build() ||
        twin.manifest.fingerprint == plan.provenance.fingerprint)
      match.twin_id = twin.id;
  }
  for (const auto& [spelling, stop] : stored_stops_) {
    if (!stops_sooner(stop, *plan.resolved.find("stop"))) continue;
    const std::string fingerprint = fingerprint_of(plan, stop);
    const std::string id = run_id(plan, fingerprint);
    const std::string place = folder_ + "/" + run_folder(id);
    if (std::filesystem::exists(place + "/config.yaml"))
      match.shorter_by_id[id] = {place, fingerprint, stop_of(stop)};
  }
}

void Resumption::settle(StudyIndex& index) {
  std::set<std::string> taken;
  for (const StudyIndex::Run& run : index.runs) taken.insert(run.id);
  for (std::size_t run = 0; run < matches_.size(); ++run) {
    std::string& id = index.runs[run].id;
    const std::string& twin = matches_[run].twin_id;
    if (!twin.empty() && !std::filesystem::exists(folder_ + "/" + run_folder(id)) &&
        taken.insert(twin).second)
      id = twin;
  }
  // The runs of one sweep never build on each other, or the order of work would matter.
  for (Match& match : matches_)
    std::erase_if(match.shorter_by_id,
                  [&](const auto& shorter) { return taken.contains(shorter.first); });
}

std::optional<ShorterRun> Resumption::shorter_run(std::size_t run) const {
  const auto& all = matches_.at(run).shorter_by_id;
  if (all.empty()) return std::nullopt;
  return std::ranges::max_element(all, {},
                                  [](const auto& shorter) {
                                    return std::pair(shorter.second.stop.rounds,
                                                     shorter.second.stop.time);
                                  })
      ->second;
}

void Resumption::check_same_study(const StudyIndex& index, const Plan& first) const {
  const std::optional<StudyIndex> stored = StudyIndex::read(folder_);
  if (!stored) return;
  std::set<std::string> continued;
  for (const StudyIndex::Run& run : index.runs) continued.insert(run.id);
  for (const Match& match : matches_) {
    for (const auto& [id, shorter] : match.shorter_by_id) continued.insert(id);
  }
  std::vector<std::string> left_out;
  bool is_continued = false;
  for (const StudyIndex::Run& run : stored->runs) {
    is_continued = is_continued || continued.contains(run.id);
    if (!continued.contains(run.id) &&
        std::filesystem::exists(folder_ + "/" + run_folder(run.id) + "/config.yaml"))
      left_out.push_back(run.id);
  }
  if (left_out.empty()) return;
  if (!is_continued) refuse(left_out.front(), first);
  log_warning(
      text("{} earlier runs are not in this sweep, or had other input files or plug-ins. They stay "
           "in {}/runs, "
           "but are left out of the tables",
           left_out.size(), folder_));
}

void Resumption::refuse(const std::string& stored_id, const Plan& first) const {
  const std::string place = folder_ + "/" + run_folder(stored_id);
  const Node before = read_yaml_file(place + "/config.yaml");
  std::vector<std::string> changes;
  list_changes(&before, &first.resolved, "", changes);
  if (changes.empty()) changes.push_back(change_of_inputs(read_manifest(place), first));
  throw InputError({folder_}, text("cannot resume, since its runs are of another config:\n  "
                                   "{}\nChoose another --out, or replace them with --force",
                                   joined(changes, "\n  ")));
}

bool is_done(const std::string& run_folder, const std::string& contents, bool dry_run) {
  const std::optional<StoredManifest> manifest = manifest_if_whole(run_folder);
  if (!manifest || manifest->status == "failed") return false;
  if (dry_run && !manifest->dry_run)
    throw InputError({run_folder},
                     "a dry run would replace these real results; choose another --out");
  if (manifest->contents != contents) {
    log_warning(text("runs that were stored with '{}' are made again with '{}'", manifest->contents,
                     contents));
    return false;
  }
  if (manifest->build != starling_build())
    log_warning(
        text("finished runs are kept, though they are from another build ({}); docs/upgrading.md "
             "lists the results that have been corrected",
             manifest->build));
  return true;
}

}  // namespace starling
