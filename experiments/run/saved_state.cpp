#include "experiments/run/saved_state.h"

#include <fstream>
#include "experiments/cluster/machine.h"
#include "experiments/version.h"
#include "sim/base/log.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr const char* kFinalState = "final-state";
constexpr const char* kEarlierStops = "earlier-stops";

std::string maker_of(const Job& job, const std::string& fingerprint) {
  const ComputeSettings& compute = job.plan.compute;
  return text("{}; {}; {}; {} {}; batched {}, tuned {}, packed {}; batches of {}", fingerprint,
              starling_build(), job.compute->description, processor_name(),
              split(compute.device, ':').front(), compute.batched, compute.tuned_kernels,
              compute.pack_messages, compute.batched ? compute.batch_memory : 0);
}

/// A list that is lost or damaged does no harm: the replay then differs, and that is noticed.
std::vector<Stop> read_stops(const std::string& folder) {
  std::vector<Stop> stops;
  std::ifstream file(folder + "/" + kEarlierStops);
  for (Stop stop; file >> stop.time >> stop.rounds && stop.time > 0;) stops.push_back(stop);
  return stops;
}

}  // namespace

SavedState::SavedState(const Job& job, OutputFolder& folder)
    : job_(&job),
      folder_(&folder),
      checkpoint_(folder.claim(kCheckpoint), maker_of(job, job.plan.provenance.fingerprint),
                  job.plan.output.checkpoint_every),
      final_state_(folder.claim(kFinalState), maker_of(job, job.plan.provenance.fingerprint),
                   kNever) {}

std::optional<Snapshot> SavedState::load() {
  std::optional<Snapshot> snapshot = checkpoint_.load();
  if (snapshot) earlier_stops_ = read_stops(job_->folder);
  if (!snapshot && job_->shorter) snapshot = load_shorter_run(*job_->shorter);
  if (!snapshot) start_afresh();
  return snapshot;
}

std::optional<Snapshot> SavedState::load_shorter_run(const ShorterRun& shorter) {
  const bool has_stopped = std::filesystem::exists(shorter.folder + "/" + kFinalState);
  const std::string path = shorter.folder + "/" + (has_stopped ? kFinalState : kCheckpoint);
  if (!std::filesystem::exists(path)) {
    log_warning(
        text("{} has no final state (see output.final_state), so the longer run starts from the "
             "beginning",
             shorter.folder));
  }
  std::optional<Snapshot> snapshot =
      Checkpoint(path, maker_of(*job_, shorter.fingerprint), kNever).load();
  if (!snapshot) return std::nullopt;
  log_info(text("{} goes on from {}", job_->id, shorter.folder));
  earlier_stops_ = read_stops(shorter.folder);
  earlier_stops_.push_back(shorter.stop);
  std::string lines;
  for (const Stop& stop : earlier_stops_) lines += text("{} {}\n", stop.time, stop.rounds);
  write_whole(folder_->claim(kEarlierStops), lines);
  return snapshot;
}

void SavedState::start_afresh() {
  earlier_stops_.clear();
  std::filesystem::remove(folder_->claim(kEarlierStops));
  final_state_.remove();
}

}  // namespace starling
