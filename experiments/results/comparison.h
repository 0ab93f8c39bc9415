#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "experiments/results/stored_study.h"

namespace starling {

/// The values that a quantity can take.
struct Limits {
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();
};

inline constexpr Limits kNotNegative{.least = 0};

/// Of a score or another column of this run's summary.csv.
Limits limits_of(const std::string& column, const StoredRun& run);

struct Estimate {
  std::optional<double> mean;
  /// Student's 95% interval for the mean. It needs two samples, and all of them finite.
  std::optional<double> low, high;
};

/// The interval is cut off at the limits. The true mean lies within them, so it is covered as often
/// as before.
Estimate estimate(const std::vector<double>& samples, Limits limits = {});

/// Columns of summary.csv that only some configs ask for, and that are compared if they are there.
inline constexpr std::array kOptionalColumns{"personal_accuracy", "personal_accuracy_worst_tenth",
                                             "personal_loss", "epsilon"};

/// What a setting spends until it reaches the target.
struct CostToTarget {
  /// At the first evaluation that reaches it. The interval goes back to the evaluation before.
  Estimate at;
  std::optional<double> before;  ///< The mean at that earlier evaluation.
};

/// The runs that differ only in their seed.
struct Comparison {
  std::vector<std::string> values;  ///< Of the swept keys, without `seed`.
  std::string strategy;
  std::vector<const StoredRun*> runs;
  /// Those that means and figures cover: all the runs, or none if any has diverged or failed. A
  /// mean over the survivors would favour a setting that is unstable.
  std::vector<const StoredRun*> averaged;
  std::size_t diverged = 0, failed = 0;
  std::size_t ended_early = 0;  ///< Among those that are ok.
  std::size_t missing = 0;      ///< Runs of the sweep that have not finished, or are elsewhere.
  Estimate accuracy, validation_accuracy, steps, bytes_sent, bytes_wasted;

  std::string metric;  ///< The study's main one, which the rest of these are about.
  Limits limits;
  Estimate score, validation_score;
  std::optional<double> target;
  int runs_reaching = 0;
  /// Empty unless every run reaches it, and is scored between its start and its end.
  CostToTarget time_to_target, rounds_to_target, bytes_to_target;
  bool has_common_rounds = true;  ///< As the study has.

  /// Of those kOptionalColumns that any run of the study has, other than the main one. Where the
  /// main one is personal, the same score on the test set comes first.
  std::vector<std::pair<std::string, Estimate>> optional;

  std::size_t ok() const { return runs.size() - diverged - failed; }
  /// Such as "8 of 10 diverged". It is empty if all its runs are there, and went to their stop.
  std::string remark() const;
};

/// The study must outlive the result.
std::vector<Comparison> compare(const StoredStudy& study);

/// For a personal score, the column of the same score on the test set. Otherwise it is empty.
std::string test_score_beside(const std::string& metric);

/// Four decimals, or four digits if those would hide the number.
std::string score_text(double score);

/// The comparisons, aligned for a terminal, and what limits them.
std::string closing_table(const StoredStudy& study);

/// Nine tenths of the way from the start to the final score of the best setting's worst seed, or
/// nothing if that setting has hardly learned. The settings must have their scores.
std::optional<double> default_target(const std::vector<Comparison>& settings);

/// Fills in how many of the setting's runs reach its target, and what they spend until then.
void measure_way_to_target(Comparison& setting);

}  // namespace starling
