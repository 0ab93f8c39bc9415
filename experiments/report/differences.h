#pragma once

#include "experiments/results/comparison.h"
#include "experiments/results/output_folder.h"

namespace starling::reporting {

/// One setting's results minus another's, taken seed by seed.
struct Difference {
  const Comparison* setting = nullptr;
  const Comparison* versus = nullptr;
  std::size_t seeds = 0;  ///< Those that both have; none if either has no means.
  Estimate score, bytes_sent;
};

/// Compares each strategy with those before it in the sweep, where the other swept keys agree. In a
/// sweep of one strategy, it compares each setting with the first that has means. docs/report.md
/// has the rules.
std::vector<Difference> paired_differences(std::vector<std::string> swept_keys,
                                           const std::vector<Comparison>& comparisons);

inline constexpr const char* kDifferencesFile = "differences.csv";

/// Writes differences.csv, or removes it if there is nothing to compare.
void write_differences(OutputFolder& folder, const std::vector<std::string>& swept_keys,
                       const std::vector<Difference>& differences);

}  // namespace starling::reporting
