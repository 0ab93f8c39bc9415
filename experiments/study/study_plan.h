#pragma once

#include <mutex>
#include <set>

#include "experiments/config/sweep.h"
#include "experiments/results/manifest.h"
#include "experiments/run/side_by_side.h"
#include "experiments/study/gpus_in_use.h"
#include "experiments/study/study_options.h"

namespace starling {

class StudyMemory;

/// A config file's tree. One of the swarm simulator's is converted first.
Node read_config(const std::string& path, const Catalog& catalog);

/// The runs of one config file, and what they need of the machine. It keeps no run's Plan, since a
/// sweep may have very many.
class StudyPlan {
 public:
  /// All but `options`, to which it adds the warnings of reading the config, stay as they are.
  StudyPlan(StudyOptions& options, const Catalog& catalog, const Compute& compute, Team& team);

  /// Plans and checks every run, and shows each to `visit`. What follows holds only after this.
  void check_runs(StudyMemory& memory, const std::function<void(const Plan&)>& visit);

  /// Any thread may call it. `outputs` are keys of `output` that replace the config's, and `gpu`
  /// counts among those that the run may use.
  Plan plan(std::size_t run, const std::vector<Node>& outputs = {},
            std::optional<std::size_t> gpu = {});

  StudyIndex index;
  std::size_t runs_in_shard = 0;
  RunGroups groups;                                ///< Of this shard's runs.
  std::vector<std::vector<std::string>> contents;  ///< For each run. See contents_of().
  std::set<std::string> inputs;                    ///< Of all the runs.
  bool writes_contacts = false;
  int threads = 1;
  std::size_t neediest_run = 0;
  std::size_t groups_at_once = 1;
  int sharers_of_limit = 1;  ///< The processes among which the memory limit is divided.

 private:
  const StudyOptions* options_;
  const Catalog* catalog_;
  int processes_here_;
  GpusInUse gpus_;
  Sweep sweep_;
  std::mutex planning_;
  Planner planner_;
  StudyMemory* memory_ = nullptr;
  bool is_checked_ = false;
};

}  // namespace starling
