#pragma once

#include "experiments/config/plan/plan.h"
#include "experiments/run/profile.h"
#include "experiments/run/simulate.h"
#include "sim/base/notes.h"
#include "sim/dataflow/executors/lockstep.h"

namespace starling {

/// A stored run that differs from a job's only in that it stops sooner.
struct ShorterRun {
  std::string folder;
  std::string fingerprint;
  Stop stop;
};

/// One run, and what it may use.
struct Job {
  Plan plan;
  std::string id;
  std::string folder;
  const Compute* compute = nullptr;  ///< Null for a dry run.
  int threads = 1;
  CoreQuota* cores = nullptr;  ///< Null if no other run competes for them.
  TimeProfile* profile = nullptr;
  /// The size of its group. Runs of the group that are already done still count, so that a resumed
  /// run has the same share of runtime.batch_memory as before.
  std::size_t runs_side_by_side = 1;
  std::optional<ShorterRun> shorter;
  std::size_t run = 0;             ///< Its place in the sweep.
  Transport* transport = nullptr;  ///< To the ranks that compute it, if it is split.
  /// The warnings that concern it, from its planning on.
  std::shared_ptr<Notes> notes = std::make_shared<Notes>();
};

/// Runs it from a saved state, if there is one, and writes all its files. If its folder has a
/// finished run, that stays as it is until this one has finished too.
RunResult run_job(const Job& job, RunControl& control, Lockstep::Seat& seat);

/// Settles runtime.memory for jobs that share a GPU, if it is auto.
void place_idle_values(std::span<Job> jobs);

/// It spills if the plan says so, and heeds the job's cores and profile. `work` may be null.
std::unique_ptr<MeteredBackend> make_backend_for(const Job& job, std::shared_ptr<WorkCounter> work);

}  // namespace starling
