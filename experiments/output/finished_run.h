#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "experiments/run/records.h"

namespace starling {

/// What a study keeps of a run once its own files are written.
struct FinishedRun {
  std::string id;
  std::vector<std::string> swept_values;  ///< One for each swept key.
  std::string strategy;
  std::uint64_t seed = 0;
  int devices = 0;
  RunResult result;
};

inline std::string run_folder(const std::string& id) { return "runs/" + id; }

}  // namespace starling
