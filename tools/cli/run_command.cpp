#include <unistd.h>
#include <algorithm>
#include <iostream>
#include "experiments/output/comparison.h"
#include "sim/log.h"
#include "sim/text/strings.h"
#include "tools/cli/commands.h"
#include "tools/cli/mpi_team.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/stop_on_signals.h"

namespace starling {
namespace {

std::optional<StoredStudy> run_with_progress(Study& study, bool shows_progress) {
  const StopOnSignals stopper(study);
  std::optional<ProgressBar> bar;
  if (shows_progress && isatty(STDERR_FILENO) != 0) {
    wipe_line_before_logging(true);
    bar.emplace(study);
  }
  return study.run();
}

}  // namespace

int run_command(StudyOptions options, const Catalog& catalog, const Compute& compute, bool quiet,
                bool profile) {
  if (quiet) quieten_log();
  TimeProfile times;
  if (profile) options.profile = &times;
  const std::shared_ptr<Team> team = join_team();
  Study study(options, catalog, compute, team);
  std::optional<StoredStudy> results;
  try {
    results = run_with_progress(study, !quiet && team->leads());
  } catch (const Interrupted&) {
    log_warning("interrupted; the runs that had finished are in " + study.out() +
                ", and --resume does the rest");
    return kExitInterrupted;
  }
  if (profile) std::cerr << times.table();
  if (!results) return kExitDone;
  log_info("results are in " + study.out());
  std::cout << closing_table(results->index.swept_keys, compare(*results));
  if (results->runs.size() < study.size()) {
    log_error(
        text("{} runs did not finish; --resume does them", study.size() - results->runs.size()));
    return kExitRunFailed;
  }
  const auto failed = [](const StoredRun& run) { return run.cell("status") == "failed"; };
  return std::ranges::any_of(results->runs, failed) ? kExitRunFailed : kExitDone;
}

int report_command(const std::vector<std::string>& folders, const StudyOptions& options,
                   std::optional<double> target) {
  StoredStudy study = StoredStudy::merge(folders);
  if (study.runs.empty()) throw InputError({folders.front()}, "no run has finished here");
  if (target && study.main_metric() == "accuracy" && !(*target >= 0 && *target <= 1))
    throw InputError({"--target"}, "an accuracy must be from 0 to 1");
  if (target) study.index.target_accuracy = target;
  const std::string out = options.out.value_or(folders.front());
  // Tables can be made again from the runs, but another study's are not this one's to replace.
  std::error_code missing;
  const bool is_a_source = std::ranges::any_of(folders, [&](const std::string& folder) {
    return std::filesystem::equivalent(folder, out, missing);
  });
  const auto if_used =
      options.force ? OutputFolder::IfUsed::kReplace : OutputFolder::IfUsed::kRefuse;
  OutputFolder folder(out, is_a_source ? OutputFolder::IfUsed::kKeep : if_used);
  write_results(folder, study, true);
  if (study.runs.size() < study.index.runs.size())
    log_warning(text("only {} of the sweep's {} runs were found", study.runs.size(),
                     study.index.runs.size()));
  log_info("results are in " + out);
  std::cout << closing_table(study.index.swept_keys, compare(study));
  return kExitDone;
}

}  // namespace starling
