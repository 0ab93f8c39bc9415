#pragma once

#include <chrono>
#include <string>

#include "experiments/config/plan.h"
#include "experiments/output/finished_run.h"

namespace starling {

/// The version of the files in an output folder. Adding a column or a key does not change it.
inline constexpr int kResultsFormat = 1;

const char* starling_version();

/// How a run was made: all that depends on the machine or on wall time.
struct Circumstances {
  std::string backend;
  std::string device;
  int threads = 0;
  bool dry_run = false;
  std::chrono::system_clock::time_point started;
  double wall_seconds = 0;
};

std::string manifest_json(const Plan& plan, const FinishedRun& run, const Circumstances& how);

}  // namespace starling
