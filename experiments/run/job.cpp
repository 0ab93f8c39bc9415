#include "experiments/run/job.h"

#include <filesystem>
#include <mutex>
#include <utility>

#include "experiments/cluster/split_attempt.h"
#include "experiments/memory/budget.h"
#include "experiments/memory/estimates.h"
#include "experiments/results/manifest.h"
#include "experiments/results/tables/columns.h"
#include "experiments/results/tables/run_tables.h"
#include "experiments/run/saved_state.h"
#include "experiments/run/simulate.h"
#include "models/data/description.h"
#include "models/data/formats/mapped_file.h"
#include "sim/base/log.h"
#include "sim/base/memory_limit.h"
#include "sim/dataflow/executors/batch_plan.h"
#include "sim/dataflow/spill/spill_file.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

RunResult simulate_into(OutputFolder& folder, const Job& job, ResumableExecutor* executor,
                        RunControl& control, const Continuation& continuation,
                        HistoryTaker* history = nullptr) {
  RunTables tables(job.plan, folder);
  Executor* first = executor;
  if (history != nullptr) {
    history->watch(*executor);
    first = history;
  }
  RunResult result = simulate(job.plan, first, control, tables, continuation, job.threads);
  // The interruption may be what made it fail. If it is not, the resumed run fails again.
  if ((result.status == Status::kFailed && control.interrupt) || memory_was_refused())
    throw Interrupted();
  if (executor != nullptr) executor->confirm_replay();
  tables.commit(result);
  return result;
}

/// The files of a run that failed outside any op or strategy.
RunResult fail_into(OutputFolder& folder, const Plan& plan, const std::string& cause) {
  RunResult result{.status = Status::kFailed, .error = cause};
  RunTables(plan, folder).commit(result);
  return result;
}

/// The runs of a sweep have the same data.json. A large one is a hard link to the last one that was
/// written, where the file system has those, so that it takes its space only once.
void write_data_json(const std::string& path, const std::string& json) {
  constexpr std::size_t kLarge = std::size_t{64} << 10U;
  static std::mutex mutex;
  static std::string last_large;
  const std::scoped_lock lock(mutex);
  if (json.size() >= kLarge) {
    const std::string earlier = std::exchange(last_large, path);
    if (map_file(earlier).view == json) {
      std::error_code error;
      std::filesystem::create_hard_link(earlier, path, error);
      if (!error) return;
    }
  }
  write_whole(path, json);
}

/// One attempt at a run that trains.
struct Training {
  const Job* job;
  OutputFolder* folder;
  RunControl* control;
  Lockstep::Seat* seat;
  SavedState* saved;
  std::shared_ptr<WorkCounter> work;  ///< Null unless the run is profiled.
  RunProfile* profile;

  RunResult from(std::optional<Snapshot> snapshot) const {
    try {
      return job->transport != nullptr ? on_all_ranks(std::move(snapshot))
                                       : alone(std::move(snapshot));
    } catch (const OutOfMemory& error) {
      return fail_into(*folder, job->plan, error.what());
    } catch (const std::bad_alloc& error) {
      if (memory_was_refused()) throw Interrupted();
      return fail_into(*folder, job->plan, cause_of(error));
    }
  }

  RunResult alone(std::optional<Snapshot> snapshot) const {
    const auto backend = make_backend_for(*job, work);
    const Stopwatch clock;
    // Predictions need the time of every op by itself.
    std::optional<HistoryTaker> history;
    if (job->profile != nullptr && !snapshot && backend->batching() == nullptr)
      backend->tell_costs_to(history.emplace());
    RunResult result =
        on(executor_for(*backend), *backend, std::move(snapshot), history ? &*history : nullptr);
    backend->report(clock.seconds());
    if (history && result.status == Status::kOk) {
      profile->predictions = predict(*job, history->finish(), job->profile->bits_per_second);
      job->profile->add_predictions(job->id, profile->predictions);
    }
    return result;
  }

  RunResult on_all_ranks(std::optional<Snapshot> snapshot) const {
    SplitAttempt ranks(*job);
    const Stopwatch clock;
    RunResult result = on(ranks.make_executor(*control), ranks.backend(), std::move(snapshot));
    ranks.end(work.get());
    profile->moved_values = ranks.moves().values;
    profile->moved_bytes = ranks.moves().bytes;
    if (job->profile != nullptr) job->profile->add_run(clock.seconds(), 0, 0);
    return result;
  }

  std::unique_ptr<Executor> executor_for(Backend& backend) const {
    if (Batching* batching = backend.batching()) {
      return make_batching_executor(
          *batching, *control, *seat,
          job->plan.compute.batch_memory / static_cast<std::int64_t>(job->runs_side_by_side));
    }
    if (job->threads == 1) return make_serial_executor(backend, *control);
    const MemoryBudget budget = budget_memory(job->plan, job->threads, false);
    return make_pool_executor(backend, *control, budget.threads, budget.look_ahead);
  }

  RunResult on(std::unique_ptr<Executor> inner, const Backend& backend,
               std::optional<Snapshot> snapshot, HistoryTaker* history = nullptr) const {
    const auto executor = make_resuming_executor(std::move(inner), backend, *control,
                                                 saved->checkpoint(), std::move(snapshot));
    const auto save_state = [&] {
      if (job->plan.output.most_final_state > 0)
        executor->save_to(saved->final_state(), job->plan.output.most_final_state);
    };
    return simulate_into(*folder, *job, executor.get(), *control,
                         {saved->earlier_stops(), save_state}, history);
  }
};

RunResult run_in_its_folder(const Job& job, RunControl& control, Lockstep::Seat& seat) {
  const Stopwatch clock;
  RunConditions how{.device = "none",
                    .threads = job.threads,
                    .dry_run = job.compute == nullptr,
                    .started = std::chrono::system_clock::now(),
                    .runs_side_by_side = job.runs_side_by_side,
                    .ranks = job.transport != nullptr ? job.transport->ranks() : 1};
  const bool has_checkpoint =
      job.compute != nullptr && std::filesystem::exists(job.folder + "/" + SavedState::kCheckpoint);
  OutputFolder folder(
      job.folder, has_checkpoint ? OutputFolder::IfUsed::kKeep : OutputFolder::IfUsed::kReplace);
  std::filesystem::remove(folder.claim("manifest.json"));
  write_whole(folder.claim("config.yaml"), to_yaml(job.plan.resolved));
  write_data_json(folder.claim("data.json"), job.plan.problem.data->description->json);

  RunResult result;
  RunProfile profile;
  const auto work = job.profile != nullptr ? std::make_shared<WorkCounter>() : nullptr;
  if (job.compute == nullptr) {
    result = simulate_into(folder, job, nullptr, control, {});
    if (job.profile != nullptr) job.profile->add_run(clock.seconds(), 0, 0);
  } else {
    how.backend = job.compute->description;
    how.device = job.plan.compute.device;
    SavedState saved(job, folder);
    const Training training{&job, &folder, &control, &seat, &saved, work, &profile};
    try {
      std::optional<Snapshot> snapshot = saved.load();
      how.resumed = snapshot.has_value();
      result = training.from(std::move(snapshot));
    } catch (const StaleSnapshot& stale) {
      log_warning(
          text("{}: {}, so its saved state is of no use. The run starts again from the beginning",
               job.folder, stale.what()));
      how.resumed = false;
      saved.start_afresh();
      result = training.from(std::nullopt);
    }
  }
  how.wall_seconds = clock.seconds();
  how.warnings = job.notes->warnings();
  if (work) write_whole(folder.claim("profile.json"), profile_json(work->total(), profile));
  seat.finish();
  write_whole(folder.claim("manifest.json"),
              manifest_json(job.plan, job.id, result, how, measure_results(folder)));
  if (result.status != Status::kFailed)
    Checkpoint(folder.claim(SavedState::kCheckpoint), "", 0).remove();
  require_listed_columns(folder, job.plan);
  return result;
}

/// The manifest comes last, as when a run writes it. Files that have no successor stay.
void move_run(const std::string& from, OutputFolder& to) {
  namespace fs = std::filesystem;
  const std::set<std::string> files = OutputFolder(from, OutputFolder::IfUsed::kKeep).claimed();
  for (const std::string& file : files) {
    if (file != "manifest.json" && fs::exists(fs::path(from) / file))
      fs::rename(fs::path(from) / file, to.claim(file));
  }
  fs::rename(from + "/manifest.json", to.claim("manifest.json"));
}

}  // namespace

RunResult run_job(const Job& job, RunControl& control, Lockstep::Seat& seat) {
  const Notes::Scope scope(job.notes.get());
  if (!holds_final_run(job.folder)) return run_in_its_folder(job, control, seat);
  OutputFolder finished(job.folder, OutputFolder::IfUsed::kKeep);
  Job again = job;
  again.folder = finished.claim_folder("again");
  RunResult result = run_in_its_folder(again, control, seat);
  if (result.status != Status::kFailed) move_run(again.folder, finished);
  std::filesystem::remove_all(again.folder);
  return result;
}

void place_idle_values(std::span<Job> jobs) {
  const Compute* compute = jobs.front().compute;
  const ComputeSettings& settings = jobs.front().plan.compute;
  if (compute == nullptr || settings.device == "cpu" ||
      settings.memory != ComputeSettings::Memory::kAuto)
    return;
  std::vector<const Plan*> plans;
  for (const Job& job : jobs) plans.push_back(&job.plan);
  const auto place = place_for_idle_values(plans, compute->free_memory(settings.device));
  for (Job& job : jobs) job.plan.compute.memory = place;
}

std::unique_ptr<MeteredBackend> make_backend_for(const Job& job,
                                                 std::shared_ptr<WorkCounter> work) {
  ComputeSettings settings = job.plan.compute;
  settings.work = std::move(work);
  std::unique_ptr<Backend> backend = job.compute->make_backend(job.plan.problem, settings);
  if (const std::optional<std::string>& folder = job.plan.runtime.spill) {
    backend = make_spilling_backend(std::move(backend), *folder,
                                    budget_memory(job.plan, job.threads, false).kept_from_spilling /
                                        static_cast<std::int64_t>(job.runs_side_by_side));
  }
  return std::make_unique<MeteredBackend>(std::move(backend), job.cores, job.profile);
}

}  // namespace starling
