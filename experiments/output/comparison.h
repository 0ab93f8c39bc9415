#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "experiments/output/stored_study.h"

namespace starling {

struct Estimate {
  std::optional<double> mean;
  /// Half the width of Student's 95% interval for the mean. It needs two samples.
  std::optional<double> margin;
};

Estimate estimate(const std::vector<double>& samples);

/// Columns of summary.csv that only some configs ask for, and that are compared if they are there.
inline constexpr std::array kOptionalColumns{"personal_accuracy", "personal_accuracy_worst_tenth",
                                             "personal_loss", "epsilon"};

/// The runs that differ only in their seed. Estimates cover those whose status is ok.
struct Comparison {
  std::vector<std::string> values;  ///< Of the swept keys, without `seed`.
  std::string strategy;
  int runs = 0;
  std::vector<const StoredRun*> ok;
  Estimate accuracy, validation_accuracy, steps, bytes_sent, bytes_wasted;

  std::string metric;  ///< The study's main one, which the rest of these are about.
  Estimate score, validation_score;
  std::optional<double> target;
  int runs_reaching = 0;
  Estimate time_to_target, rounds_to_target, bytes_to_target;  ///< Over the runs that reach it.

  /// Of those kOptionalColumns that any run of the study has, other than the main one.
  std::vector<std::pair<std::string, Estimate>> optional;
};

/// The study must outlive the result.
std::vector<Comparison> compare(const StoredStudy& study);

/// The same, aligned for a terminal.
std::string closing_table(const std::vector<std::string>& swept_keys,
                          const std::vector<Comparison>& comparisons);

}  // namespace starling
