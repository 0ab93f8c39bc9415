#include "experiments/study/resume.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include "experiments/config/plan/fingerprint.h"
#include "experiments/config/schemas.h"
#include "experiments/config/yaml_reader.h"
#include "experiments/results/likeness.h"
#include "experiments/results/manifest.h"
#include "experiments/results/stored_study.h"
#include "experiments/run/saved_state.h"
#include "experiments/version.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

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
  if (holds_final_run(place) || std::filesystem::exists(place + "/" + SavedState::kCheckpoint))
    real_run_ = place;
  try {
    const Node config = read_yaml_file(place + "/config.yaml");
    if (config.find("stop") == nullptr) return;
    const Node stop = Settings(*config.find("stop"), section_schema("stop"), "stop").resolved();
    stored_stops_.emplace(to_flow_yaml(stop), stop);
  } catch (const InputError&) {
    return;  // It matches nothing. If the config wants it by its id, is_done() names the damage.
  }
}

void Resumption::add(const Plan& plan) {
  const auto is_stored = [&](const auto& stop) {
    return std::filesystem::exists(folder_ + "/" +
                                   run_folder(run_id(plan, fingerprint_of(plan, stop.second))));
  };
  if (!plan.provenance.unseen_input.empty() && std::ranges::any_of(stored_stops_, is_stored))
    throw InputError({folder_}, text("cannot resume, since {}. For now, choose another --out, or "
                                     "replace the runs with --force",
                                     plan.provenance.unseen_input));
  std::map<std::string, ShorterRun>& shorter_by_id = shorter_by_id_.emplace_back();
  for (const auto& [spelling, stop] : stored_stops_) {
    if (!stops_sooner(stop, *plan.resolved.find("stop"))) continue;
    const std::string fingerprint = fingerprint_of(plan, stop);
    const std::string id = run_id(plan, fingerprint);
    const std::string place = folder_ + "/" + run_folder(id);
    if (std::filesystem::exists(place + "/config.yaml"))
      shorter_by_id[id] = {place, fingerprint, stop_of(stop)};
  }
}

void Resumption::settle(const StudyIndex& index) {
  std::set<std::string> taken;
  for (const StudyIndex::Run& run : index.runs) taken.insert(run.id);
  // The runs of one sweep never build on each other, or the order of work would matter.
  for (auto& shorter_by_id : shorter_by_id_)
    std::erase_if(shorter_by_id,
                  [&](const auto& shorter) { return taken.contains(shorter.first); });
}

std::optional<ShorterRun> Resumption::shorter_run(std::size_t run) const {
  const auto& all = shorter_by_id_.at(run);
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
  for (const auto& shorter_by_id : shorter_by_id_) {
    for (const auto& [id, shorter] : shorter_by_id) continued.insert(id);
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

void Resumption::check_dry_run() const {
  if (!real_run_.empty())
    throw InputError({real_run_},
                     "a dry run would replace these real results; choose another --out");
}

void Resumption::refuse(const std::string& stored_id, const Plan& first) const {
  const std::string place = folder_ + "/" + run_folder(stored_id);
  const Node before = read_yaml_file(place + "/config.yaml");
  std::vector<std::string> changes;
  for (const auto& [key, was, now] : changes_between(before, first.resolved))
    changes.push_back(text("{} was {}, and is now {}", key, was, now));
  if (changes.empty()) changes.push_back(change_of_inputs(read_manifest(place), first));
  throw InputError({folder_}, text("cannot resume, since its runs are of another config:\n  "
                                   "{}\nChoose another --out, or replace them with --force",
                                   joined(changes, "\n  ")));
}

void set_aside_other_revision(OutputFolder& folder, const std::vector<std::string>& files) {
  namespace fs = std::filesystem;
  const std::optional<StudyIndex> stored = StudyIndex::read(folder.path());
  if (!stored || stored->revision == kResultsRevision) return;
  std::string name = text("revision-{}", stored->revision);
  for (int number = 2; fs::exists(folder.path() / name / "study.json"); ++number)
    name = text("revision-{}-{}", stored->revision, number);
  OutputFolder aside(folder.claim_folder(name), OutputFolder::IfUsed::kKeep);
  const std::string runs = aside.claim("runs");
  if (!fs::is_symlink(runs)) fs::create_directory_symlink("../runs", runs);
  const auto move = [&](const std::string& file) {
    if (folder.claimed().contains(file) && fs::exists(folder.path() / file))
      fs::rename(folder.path() / file, aside.claim(file));
  };
  // The index goes last, so that a move that is interrupted is taken up again.
  for (const std::string& file : files) {
    if (file != "study.json") move(file);
  }
  move("study.json");
  log_warning(
      text("the results in {} are of revision {}, and this Starling makes revision {}, in which "
           "some numbers mean something else (see CHANGELOG.md). So every run is made again. The "
           "earlier runs are kept, and their study is now {}",
           folder.path().string(), stored->revision, kResultsRevision, aside.path().string()));
}

std::vector<Node> further_outputs(const std::string& run_folder, const Plan& plan) {
  if (!holds_final_run(run_folder)) return {};
  Node stored;
  try {
    stored = read_yaml_file(run_folder + "/config.yaml");
  } catch (const InputError&) {
    return {};  // Its files stay all the same, but they are not written again.
  }
  const auto extent = [](const Node* value) {
    if (value == nullptr) return 0;
    if (value->is("true") || value->is("all")) return 2;
    return value->is("auto") ? 1 : 0;
  };
  const Node* output = stored.find("output");
  std::vector<Node> further = output != nullptr ? output->items : std::vector<Node>();
  std::erase_if(further, [&](const Node& value) {
    return extent(&value) <= extent(plan.resolved.find("output")->find(value.key));
  });
  return further;
}

bool is_done(const std::string& run_folder, const std::vector<std::string>& contents) {
  const std::optional<StoredManifest> manifest = manifest_if_whole(run_folder);
  if (!manifest || manifest->status == "failed") return false;
  std::vector<std::string> lacking = contents;
  std::erase_if(lacking, [&](const std::string& content) { return manifest->has(content); });
  if (!lacking.empty()) {
    log_warning(text("runs that were stored without {} are made again, and keep what they have",
                     joined(lacking)));
    return false;
  }
  if (manifest->build != starling_build())
    log_warning(
        text("finished runs are kept, though they are from another build ({}), since their "
             "numbers mean the same",
             manifest->build));
  return true;
}

}  // namespace starling
