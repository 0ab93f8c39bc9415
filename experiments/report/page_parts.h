#pragma once

#include "experiments/report/charts/series.h"
#include "experiments/report/selection.h"
#include "experiments/results/comparison.h"
#include "experiments/results/output_folder.h"
#include "experiments/results/study_notes.h"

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

// The report's tables, as HTML. Each has only the settings of the selection.

std::string settings_table(const Selection& selection);
/// With its heading. It is empty if there is no note on the selection's runs.
std::string notes_list(const Selection& selection, const std::vector<Note>& notes);
/// With its heading. It is empty if no two of the settings are compared.
std::string differences_table(const Selection& selection,
                              const std::vector<Difference>& differences);
std::string runs_table(const Selection& selection, const std::vector<std::string>& swept_keys);

/// A name and a style for each setting. They come from the whole study, so that showing a part of
/// it changes neither. `keys` are the swept keys without `seed`.
std::vector<Series> named_series(const std::vector<std::string>& keys,
                                 const std::vector<Comparison>& comparisons,
                                 const std::optional<std::string>& facet);

}  // namespace starling::reporting
