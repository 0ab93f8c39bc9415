#include "experiments/study/run_store.h"

#include <algorithm>

#include "experiments/report/report.h"
#include "experiments/report/results.h"
#include "sim/base/log.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// A user's name as one harmless path component.
std::string folder_name(const std::string& name) {
  std::string safe = name.substr(0, 100);
  const auto harmful = [](unsigned char message) {
    return message < ' ' ||
           std::string_view("/\\<>:\"|?*").find(static_cast<char>(message)) != std::string::npos;
  };
  std::ranges::replace_if(safe, harmful, '_');
  if (safe.empty() || safe.front() == '.') safe.insert(0, "_");
  return safe;
}

std::string default_folder(const std::string& name, const StudyOptions& options) {
  std::string first = "results/" + folder_name(name);
  if (options.shard)
    return text("{}/shard-{}-of-{}", first, options.shard->index, options.shard->count);
  if (!options.numbers_folders || options.force) return first;
  const auto numbered = [&](int number) {
    return number < 2 ? first : text("{}-{}", first, number);
  };
  int free = 1;
  while (std::filesystem::exists(numbered(free))) ++free;
  return numbered(options.resume ? free - 1 : free);
}

}  // namespace

void RunStore::add(const Plan& plan) {
  if (path_.empty()) path_ = options_->out.value_or(default_folder(plan.name, *options_));
  if (options_->resume && !resumption_) resumption_.emplace(path_);
  if (resumption_) resumption_->add(plan);
}

void RunStore::settle() {
  if (resumption_) resumption_->settle(study_->index);
}

std::vector<std::size_t> RunStore::runs_to_do(std::size_t group) const {
  std::vector<std::size_t> runs = study_->groups.runs_of(group);
  std::erase_if(
      runs, [&](std::size_t index) { return is_done(folder_of(index), study_->contents[index]); });
  return runs;
}

FolderUse RunStore::folder_use() const {
  // A stored run may bring a table of contacts that the config no longer asks for.
  const bool has_contacts =
      study_->writes_contacts ||
      (options_->resume && std::ranges::any_of(study_->index.runs, [&](const StudyIndex::Run& run) {
         return std::filesystem::exists(path_ + "/" + run_folder(run.id) + "/contacts.csv");
       }));
  return {study_files(has_contacts, options_->report), study_->inputs};
}

RunStore::Work RunStore::open() {
  using enum OutputFolder::IfUsed;
  const auto if_used = options_->force ? kReplace : kRefuse;
  auto folder =
      std::make_unique<OutputFolder>(path_, options_->resume ? kKeep : if_used, folder_use());
  if (resumption_) {
    if (options_->dry_run) resumption_->check_dry_run();
    set_aside_other_revision(*folder, study_files(true, true));
    resumption_->check_same_study(study_->index, study_->plan(0));
  }
  Work work;
  for (std::size_t group = 0; group < study_->groups.size(); ++group) {
    const std::vector<std::size_t> left = runs_to_do(group);
    if (!left.empty()) work.groups.push_back(group);
    work.runs.insert(work.runs.end(), left.begin(), left.end());
  }
  if (const std::size_t all = study_->runs_in_shard; work.runs.size() < all)
    log_info(text("{} of {} runs are already done", all - work.runs.size(), all));
  write_whole(folder->claim("study.json"), study_->index.to_json());
  for (const std::size_t run : work.runs)
    folder->claim_folder(run_folder(study_->index.runs[run].id));
  if (!options_->report && !work.runs.empty()) {
    // An earlier report would pass for one of the new tables.
    for (const std::string& file : reporting::report_files()) folder->remove_if_own(file);
  }
  folder_ = std::move(folder);
  return work;
}

StoredStudy RunStore::close() {
  const std::unique_ptr<OutputFolder> folder = std::move(folder_);
  StoredStudy study = StoredStudy::gather(study_->index, {path_});
  write_results(*folder, study, options_->report);
  return study;
}

}  // namespace starling
