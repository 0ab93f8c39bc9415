#include "experiments/run/job.h"

#include <filesystem>
#include "experiments/config/memory.h"
#include "experiments/machine.h"
#include "experiments/output/manifest.h"
#include "experiments/output/run_tables.h"
#include "experiments/run/checkpoint.h"
#include "experiments/run/simulate.h"
#include "experiments/version.h"
#include "sim/graph/batching_executor.h"
#include "sim/log.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

std::string maker_of(const Job& job) {
  const ComputeSettings& compute = job.plan.compute;
  return text("{}; {}; {}; {} {}; batched {}, tuned {}, packed {}; batches of {}",
              job.plan.fingerprint, starling_build(), job.compute->description, processor_name(),
              split(compute.device, ':').front(), compute.batched, compute.tuned_kernels,
              compute.pack_messages, compute.batched ? compute.batch_memory : 0);
}

RunResult simulate_into(OutputFolder& folder, const Plan& plan, Executor* executor, Watch& watch) {
  RunTables tables(plan, folder);
  RunResult result = simulate(plan, executor, watch, tables);
  tables.commit(result);
  return result;
}

/// The files of a run that failed outside any op or strategy.
RunResult fail_into(OutputFolder& folder, const Plan& plan, const std::string& cause) {
  RunResult result{.status = Status::kFailed, .error = cause};
  RunTables(plan, folder).commit(result);
  return result;
}

/// One attempt at a run that trains.
struct Training {
  const Job* job;
  OutputFolder* folder;
  Watch* watch;
  Lockstep::Seat* seat;
  Checkpoint* checkpoint;

  std::unique_ptr<Executor> executor_for(Backend& backend, const Backend& metered) const {
    if (Batching* batching = backend.batching()) {
      return make_batching_executor(
          *batching, *watch, *seat,
          job->plan.compute.batch_memory / static_cast<std::int64_t>(job->runs_side_by_side));
    }
    if (job->threads == 1) return make_serial_executor(metered, *watch);
    return make_pool_executor(metered, *watch, job->threads,
                              budget_memory(job->plan, job->threads, false).look_ahead);
  }

  RunResult from(std::optional<Snapshot> snapshot, std::shared_ptr<WorkCounter> work) const {
    ComputeSettings settings = job->plan.compute;
    settings.work = std::move(work);
    try {
      const auto backend = job->compute->make_backend(job->plan.problem, settings);
      const MeteredBackend metered(*backend, *job->cores, job->profile);
      const Stopwatch clock;
      auto executor = make_resuming_executor(executor_for(*backend, metered), *backend, *watch,
                                             *checkpoint, std::move(snapshot));
      RunResult result = simulate_into(*folder, job->plan, executor.get(), *watch);
      executor.reset();
      metered.report(clock.seconds());
      return result;
    } catch (const OutOfMemory& error) {
      return fail_into(*folder, job->plan, error.what());
    } catch (const std::bad_alloc&) {
      return fail_into(*folder, job->plan, "the machine ran out of memory");
    }
  }
};

}  // namespace

RunResult run_job(const Job& job, Watch& watch, Lockstep::Seat& seat) {
  const Stopwatch clock;
  Circumstances how{.device = "none",
                    .threads = job.threads,
                    .dry_run = job.compute == nullptr,
                    .started = std::chrono::system_clock::now(),
                    .runs_side_by_side = job.runs_side_by_side};
  const bool has_checkpoint =
      job.compute != nullptr && std::filesystem::exists(job.folder + "/checkpoint");
  OutputFolder folder(
      job.folder, has_checkpoint ? OutputFolder::IfUsed::kKeep : OutputFolder::IfUsed::kReplace);
  std::filesystem::remove(folder.claim("manifest.json"));
  write_whole(folder.claim("config.yaml"), to_yaml(job.plan.resolved));

  RunResult result;
  const auto work = job.profile != nullptr ? std::make_shared<WorkCounter>() : nullptr;
  if (job.compute == nullptr) {
    result = simulate_into(folder, job.plan, nullptr, watch);
    if (job.profile != nullptr) job.profile->add_run(clock.seconds(), 0, 0);
  } else {
    how.backend = job.compute->description;
    how.device = job.plan.compute.device;
    Checkpoint checkpoint(folder.claim("checkpoint"), maker_of(job), job.plan.checkpoint_every);
    const Training training{&job, &folder, &watch, &seat, &checkpoint};
    try {
      std::optional<Snapshot> snapshot = checkpoint.load();
      how.resumed = snapshot.has_value();
      result = training.from(std::move(snapshot), work);
    } catch (const StaleSnapshot& stale) {
      log_warning(text("{}/checkpoint: {}. The run starts again from the beginning", job.folder,
                       stale.what()));
      how.resumed = false;
      result = training.from(std::nullopt, work);
    }
  }
  how.wall_seconds = clock.seconds();
  if (work) write_whole(folder.claim("profile.json"), profile_json(work->total()));
  seat.finish();
  write_whole(folder.claim("manifest.json"), manifest_json(job.plan, job.id, result, how));
  if (result.status != Status::kFailed) Checkpoint(folder.claim("checkpoint"), "", 0).remove();
  return result;
}

}  // namespace starling
