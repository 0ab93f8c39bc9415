#include <unistd.h>
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <mutex>
#include <sstream>

#include "experiments/results/comparison.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"
#include "tools/cli/cluster/launch.h"
#include "tools/cli/cluster/mpi_team.h"
#include "tools/cli/commands.h"
#include "tools/cli/stop_on_signals.h"

namespace starling {
namespace {

std::optional<StoredStudy> run_with_progress(Study& study, bool shows_progress,
                                             bool only_computes) {
  const StopOnSignals stopper(study, only_computes);
  std::optional<ProgressBar> bar;
  if (shows_progress && isatty(STDERR_FILENO) != 0) {
    wipe_line_before_logging(true);
    bar.emplace(study);
  }
  return study.run();
}

constexpr std::chrono::milliseconds kRedrawEvery{200};
constexpr const char* kWipeLine = "\r\033[K";

std::string time_left(double elapsed, double done) {
  if (done <= 0) return "";
  const auto seconds = static_cast<std::int64_t>(elapsed * (1 - done) / done);
  if (seconds < 3600) return text("{}:{:02} left", seconds / 60, seconds % 60);
  return text("{}:{:02}:{:02} left", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

}  // namespace

int run_command(StudyOptions options, const Catalog& catalog, const Compute& compute, bool quiet,
                std::optional<double> profile_bandwidth) {
  if (quiet) quieten_log();
  TimeProfile times;
  if (profile_bandwidth) {
    times.bits_per_second = *profile_bandwidth;
    options.profile = &times;
  }
  const std::shared_ptr<Team> team = join_team();
  const bool only_computes = options.split && !team->leads();
  // All ranks read the same config, so the leader's warnings about it are enough.
  mute_warnings(only_computes);
  Study study(options, catalog, compute, team);
  mute_warnings(false);
  const Launch launch = Launch::of_this_process();
  report_binding(launch, *team, study.threads());
  std::optional<StoredStudy> results;
  try {
    results = run_with_progress(study, !quiet && team->leads() && launch.rank == 0, only_computes);
  } catch (const Interrupted&) {
    log_warning("interrupted; the runs that had finished are in " + study.out() +
                ", and --resume does the rest");
    return kExitInterrupted;
  }
  if (profile_bandwidth && !only_computes) std::cerr << times.table();
  if (!results) return kExitDone;
  log_info("results are in " + study.out());
  std::cout << closing_table(*results);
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
  std::cout << closing_table(rebuild_results(folders, options, target));
  return kExitDone;
}

ProgressBar::ProgressBar(const Study& study)
    : study_(&study), painter_([this](const std::stop_token& stop) { draw(stop); }) {}

void ProgressBar::draw(const std::stop_token& stop) const {
  namespace option = indicators::option;
  // Drawn off screen and written in one piece, so that a log line cannot land inside it.
  std::ostringstream line;
  indicators::ProgressBar bar(option::BarWidth{30}, option::ShowPercentage{true},
                              option::MaxProgress{1000}, option::Stream{line});
  const auto start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any pause;
  while (!pause.wait_for(lock, stop, kRedrawEvery, [&] { return stop.stop_requested(); })) {
    const auto [finished, runs] = study_->progress();
    const double done = finished / static_cast<double>(std::max<std::size_t>(runs, 1));
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    bar.set_option(option::PostfixText{text("of {} {}  {}", runs, runs == 1 ? "run" : "runs",
                                            time_left(elapsed.count(), std::min(done, 1.0)))});
    line.str("");
    bar.set_progress(static_cast<std::size_t>(std::min(done * 1000, 999.0)));
    std::cerr << kWipeLine + std::string(trimmed(line.str()));
  }
  std::cerr << kWipeLine;
}

}  // namespace starling
