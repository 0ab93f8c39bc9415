#include "experiments/run/job.h"

#include <filesystem>
#include "experiments/config/memory.h"
#include "experiments/machine.h"
#include "experiments/output/manifest.h"
#include "experiments/output/run_tables.h"
#include "experiments/run/checkpoint.h"
#include "experiments/run/simulate.h"
#include "experiments/version.h"
#include "sim/log.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

std::string maker_of(const Job& job) {
  const ComputeSettings& compute = job.plan.compute;
  return text("{}; {}; {}; {} {}; batched {}, tuned {}, packed {}", job.plan.fingerprint,
              starling_build(), job.compute->description, processor_name(),
              split(compute.device, ':').front(), compute.batched, compute.tuned_kernels,
              compute.pack_messages);
}

RunResult simulate_into(OutputFolder& folder, const Plan& plan, Executor* executor, Watch& watch) {
  RunTables tables(plan, folder);
  RunResult result = simulate(plan, executor, watch, tables);
  tables.commit(result);
  return result;
}

RunResult train_into(OutputFolder& folder, const Job& job, Watch& watch, Checkpoint& checkpoint,
                     std::optional<Snapshot> snapshot) {
  const MemoryBudget memory = budget_memory(job.plan, job.threads, false);
  ComputeSettings settings = job.plan.compute;
  settings.resident_bytes = memory.resident;
  const std::unique_ptr<Backend> backend = job.compute->make_backend(job.plan.problem, settings);
  const MeteredBackend metered(*backend, *job.cores, job.profile);
  const Stopwatch clock;
  std::unique_ptr<Executor> executor;
  if (Batching* batching = backend->batching()) {
    executor = make_batching_executor(*batching, watch);
  } else {
    executor = job.threads == 1
                   ? make_serial_executor(metered, watch)
                   : make_pool_executor(metered, watch, job.threads, memory.look_ahead);
  }
  executor =
      make_resuming_executor(std::move(executor), *backend, watch, checkpoint, std::move(snapshot));
  RunResult result = simulate_into(folder, job.plan, executor.get(), watch);
  executor.reset();
  metered.report(clock.seconds());
  return result;
}

}  // namespace

RunResult run_job(const Job& job, Watch& watch) {
  const Stopwatch clock;
  Circumstances how{.device = "none",
                    .threads = job.threads,
                    .dry_run = job.compute == nullptr,
                    .started = std::chrono::system_clock::now()};
  const bool has_checkpoint =
      job.compute != nullptr && std::filesystem::exists(job.folder + "/checkpoint");
  OutputFolder folder(
      job.folder, has_checkpoint ? OutputFolder::IfUsed::kKeep : OutputFolder::IfUsed::kReplace);
  std::filesystem::remove(folder.claim("manifest.json"));
  write_whole(folder.claim("config.yaml"), to_yaml(job.plan.resolved));

  RunResult result;
  if (job.compute == nullptr) {
    result = simulate_into(folder, job.plan, nullptr, watch);
    if (job.profile != nullptr) job.profile->add_run(clock.seconds(), 0, 0);
  } else {
    how.backend = job.compute->description;
    how.device = job.plan.compute.device;
    Checkpoint checkpoint(folder.claim("checkpoint"), maker_of(job), job.plan.checkpoint_every);
    try {
      std::optional<Snapshot> snapshot = checkpoint.load();
      how.resumed = snapshot.has_value();
      result = train_into(folder, job, watch, checkpoint, std::move(snapshot));
    } catch (const StaleSnapshot& stale) {
      log_warning(text("{}/checkpoint: {}. The run starts again from the beginning", job.folder,
                       stale.what()));
      how.resumed = false;
      result = train_into(folder, job, watch, checkpoint, std::nullopt);
    }
  }
  how.wall_seconds = clock.seconds();
  write_whole(folder.claim("manifest.json"), manifest_json(job.plan, job.id, result, how));
  if (result.status != Status::kFailed) Checkpoint(folder.claim("checkpoint"), "", 0).remove();
  return result;
}

}  // namespace starling
