#include "experiments/report/results.h"

#include <algorithm>
#include "experiments/report/report.h"
#include "experiments/results/tables/study_tables.h"
#include "experiments/study.h"
#include "sim/base/log.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

void write_tables_and_report(OutputFolder& folder, const StoredStudy& study,
                             const std::vector<Comparison>& comparisons,
                             const std::optional<reporting::Selection>& selection) {
  // Of a large crowd, the replays take as long as all the rest.
  std::future<std::string> replays;
  if (selection) replays = std::async(reporting::replays_of, std::cref(*selection));
  write_study_tables(folder, study, comparisons);
  const std::vector<reporting::Difference> differences =
      reporting::paired_differences(study.index.swept_keys, comparisons);
  reporting::write_differences(folder, study.index.swept_keys, differences);
  const std::vector<Note> notes = notes_of(study);
  write_whole(folder.claim("notes.json"), notes_json(notes));
  if (selection) reporting::write_report(folder, study, *selection, differences, notes, replays);
  // Other processes may have made the runs. The log repeats no warning that it has said.
  for (const Note& note : notes) {
    if (note.kind == Note::Kind::kWarning) log_warning(note.words);
    if (note.kind == Note::Kind::kAssumption) log_info("assumed: " + note.words);
  }
}

}  // namespace

std::vector<std::string> study_files(bool with_contacts, bool with_report) {
  std::vector<std::string> files = study_table_files(with_contacts);
  files.insert(files.end(), {reporting::kDifferencesFile, "notes.json", "study.json"});
  if (with_report) std::ranges::move(reporting::report_files(), std::back_inserter(files));
  return files;
}

void write_results(OutputFolder& folder, const StoredStudy& study, bool with_report) {
  const std::vector<Comparison> comparisons = compare(study);
  std::optional<reporting::Selection> selection;
  if (with_report && !study.runs.empty())
    selection = reporting::select_settings(study, comparisons, {}, {});
  write_tables_and_report(folder, study, comparisons, selection);
}

StoredStudy rebuild_results(const std::vector<std::string>& folders, const StudyOptions& options,
                            std::optional<double> target) {
  StoredStudy study = StoredStudy::merge(folders);
  if (study.runs.empty()) throw InputError({folders.front()}, "no run has finished here");
  if (target && study.main_metric().ends_with("accuracy") && !(*target >= 0 && *target <= 1))
    throw InputError({"--target"}, "an accuracy must be from 0 to 1");
  if (target) study.index.target_accuracy = target;
  const std::vector<Comparison> comparisons = compare(study);
  // A wrong --only or --facet is refused before anything is replaced.
  const reporting::Selection selection =
      reporting::select_settings(study, comparisons, options.only, options.facet);
  const std::string out = options.out.value_or(folders.front());
  // Another study's tables give way only to --force, and its runs never do.
  std::error_code missing;
  const bool is_a_source = std::ranges::any_of(folders, [&](const std::string& folder) {
    return std::filesystem::equivalent(folder, out, missing);
  });
  const bool has_contacts = std::ranges::any_of(
      study.runs, [](const StoredRun& run) { return run.manifest.has("contacts"); });
  OutputFolder folder(
      out,
      is_a_source || options.force ? OutputFolder::IfUsed::kKeep : OutputFolder::IfUsed::kRefuse,
      {study_files(has_contacts, true)});
  write_tables_and_report(folder, study, comparisons, selection);
  if (study.runs.size() < study.index.runs.size())
    log_warning(text("only {} of the sweep's {} runs were found", study.runs.size(),
                     study.index.runs.size()));
  log_info("results are in " + out);
  return study;
}

}  // namespace starling
