#pragma once

#include "experiments/report/charts/series.h"
#include "experiments/results/comparison.h"

namespace starling::reporting {

/// A setting with its place in the figures.
struct Plotted {
  Series series;
  const Comparison* setting = nullptr;
};

/// The settings that a report is about.
struct Selection {
  std::vector<Plotted> settings;    ///< In the sweep's order. There is at least one.
  std::vector<std::string> panels;  ///< Their headings. Without a facet there is one, unnamed.
  std::string only_note;            ///< Says what `--only` left out, if anything.
  std::string missing_note;         ///< Says how many runs of the sweep have not finished, if any.
  std::string crowding_note;        ///< Says which settings are not `shown`, if any.

  const std::string& metric() const { return settings.front().setting->metric; }
};

/// Each of `only` is KEY=VALUE. A setting is chosen if it has one of the values given for each key.
/// Throws an InputError for a key or a value that the study lacks.
Selection select_settings(const StoredStudy& study, const std::vector<Comparison>& comparisons,
                          const std::vector<std::string>& only,
                          const std::optional<std::string>& facet);

}  // namespace starling::reporting
