#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "experiments/config/memory.h"
#include "experiments/config/plan.h"
#include "experiments/config/sweep.h"
#include "experiments/output/finished_run.h"
#include "experiments/output/output_folder.h"
#include "sim/graph/executor.h"

namespace starling {

/// What the command line says about a study.
struct StudyOptions {
  std::string config_path;
  std::vector<std::string> assignments;
  std::optional<std::string> out;
  std::optional<int> threads;
  std::optional<std::string> device;
  bool dry_run = false;
  bool force = false;
};

/// All the runs of one config file.
class Study {
 public:
  /// Checks every run and its input files; an InputError from here means that nothing ran.
  Study(StudyOptions options, const Catalog& catalog, Compute compute);

  std::size_t size() const { return ids_.size(); }
  std::vector<std::string> swept_keys() const { return sweep_.keys(); }
  /// For the run that needs the most.
  double memory_needed() const { return memory_needed_; }
  const std::string& out() const { return out_; }

  /// Runs them in order and writes the results. If `watch` interrupts, those of the finished runs
  /// are written before Interrupted is thrown. `on_start` gets each run's index.
  std::vector<FinishedRun> run(Watch& watch, const std::function<void(std::size_t)>& on_start);

 private:
  Plan plan(std::size_t index);
  int threads_for(const Plan& plan) const;
  void check_dry_run(const Plan& plan) const;
  FinishedRun run_one(std::size_t index, OutputFolder& folder, Watch& watch);

  StudyOptions options_;
  const Catalog* catalog_;
  Compute compute_;
  Sweep sweep_;
  Planner planner_;
  std::vector<std::string> ids_;
  std::string out_;
  double memory_needed_ = 0;
};

}  // namespace starling
