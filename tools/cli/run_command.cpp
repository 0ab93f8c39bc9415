#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <optional>

#include "experiments/output/comparison.h"
#include "sim/log.h"
#include "sim/text/strings.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress_bar.h"

namespace starling {
namespace {

Watch& process_watch() {
  static Watch watch;
  return watch;
}

/// The first Ctrl-C or SIGTERM stops in good order; a second one ends the process at once.
void stop_on_signals() {
  process_watch();
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { process_watch().interrupt = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

std::vector<FinishedRun> run_with_progress(Study& study, bool quiet) {
  std::optional<ProgressBar> bar;
  if (!quiet && isatty(STDERR_FILENO) != 0) {
    wipe_line_before_logging(true);
    bar.emplace(process_watch(), study.size());
  }
  return study.run(process_watch(), [&](std::size_t index) {
    if (bar) bar->start_run(index);
  });
}

}  // namespace

int run_command(const StudyOptions& options, const Catalog& catalog, const Compute& compute,
                bool quiet) {
  if (quiet) quieten_log();
  Study study(options, catalog, compute);
  stop_on_signals();
  std::vector<FinishedRun> runs;
  try {
    runs = run_with_progress(study, quiet);
  } catch (const Interrupted&) {
    log_warning("interrupted; the runs that had finished are in " + study.out());
    return kExitInterrupted;
  }
  log_info("results are in " + study.out());
  std::cout << closing_table(study.swept_keys(), compare(study.swept_keys(), runs));
  const auto failed = [](const FinishedRun& run) { return run.result.status == Status::kFailed; };
  return std::ranges::any_of(runs, failed) ? kExitRunFailed : kExitDone;
}

int check_command(const StudyOptions& options, const Catalog& catalog, const Compute& compute) {
  const Study study(options, catalog, compute);
  std::cout << text("{} is valid: {} {}, needing about {} of memory\n", options.config_path,
                    study.size(), study.size() == 1 ? "run" : "runs",
                    bytes_text(study.memory_needed()));
  return kExitDone;
}

}  // namespace starling
