#include "experiments/resume.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include "experiments/config/yaml_reader.h"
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

}  // namespace

void check_same_study(const std::string& folder, const StudyIndex& index, const Plan& first) {
  const std::optional<StudyIndex> stored = StudyIndex::read(folder);
  if (!stored) return;
  std::set<std::string> wanted;
  for (const StudyIndex::Run& run : index.runs) wanted.insert(run.id);
  std::vector<std::string> left_out;
  bool is_continued = false;
  for (const StudyIndex::Run& run : stored->runs) {
    const std::string config = folder + "/" + run_folder(run.id) + "/config.yaml";
    is_continued = is_continued || wanted.contains(run.id);
    if (!wanted.contains(run.id) && std::filesystem::exists(config)) left_out.push_back(config);
  }
  if (left_out.empty()) return;
  if (is_continued) {
    log_warning(
        text("{} earlier runs are not in this sweep, or had other inputs. They stay in {}/runs, "
             "but are left out of the tables",
             left_out.size(), folder));
    return;
  }
  const Node before = read_yaml_file(left_out.front());
  std::vector<std::string> changes;
  list_changes(&before, &first.resolved, "", changes);
  std::vector<std::string> files;
  for (const auto& [path, hash] : first.inputs) files.push_back(path);
  if (changes.empty())
    changes.push_back("the content of an input file has changed, one of: " + joined(files));
  throw InputError({folder}, text("cannot resume, since its runs are of another config:\n  "
                                  "{}\nChoose another --out, or replace them with --force",
                                  joined(changes, "\n  ")));
}

bool is_done(const std::string& run_folder, const std::string& contents, bool dry_run) {
  const std::optional<StoredManifest> manifest = read_manifest(run_folder);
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
        text("finished runs are kept, though they are from another build ({})", manifest->build));
  return true;
}

}  // namespace starling
