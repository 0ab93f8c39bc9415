#pragma once

#include <map>
#include "experiments/results/manifest.h"
#include "experiments/results/tables/csv.h"

namespace starling {

/// A finished run, as its folder has it.
struct StoredRun {
  std::string id;
  std::vector<std::string> swept_values;
  std::string folder;
  std::vector<std::pair<std::string, std::string>> summary;
  StoredManifest manifest;

  std::string cell(std::string_view column) const;
  /// Nothing if it was not measured. It may be infinite, as ε is without noise.
  std::optional<double> number(std::string_view column) const;
  bool is_ok() const { return cell("status") == "ok"; }
  std::string main_metric() const {
    const std::string named = cell("main_metric");
    return named.empty() ? "accuracy" : named;
  }
  CsvRows table(const std::string& name) const { return CsvRows(folder + "/" + name + ".csv"); }
};

/// The tables and the report are made from this alone, so it does not matter who made each run.
struct StoredStudy {
  StudyIndex index;
  std::vector<StoredRun> runs;  ///< Those of the index that have finished, in its order.
  /// The keys in which merged studies differ, although they are not swept.
  std::vector<std::string> unswept_differences;

  /// The column that its runs are compared by: the first of their main scores that all the runs
  /// with scores have, or else the first run's.
  std::string main_metric() const;
  /// A run's swept values without its seed.
  std::vector<std::string> setting_of(const std::vector<std::string>& swept_values) const;
  /// Whether a round is the same thing in all the runs that have rounds.
  bool has_common_rounds() const;

  /// Looks for each run in the folders, in turn. A dry or failed one gives way to a later one.
  static StoredStudy gather(StudyIndex index, const std::vector<std::string>& folders);
  /// The same for folders, or folders of shards, that each have an index with the same swept keys.
  /// Throws an InputError if their runs cannot be compared.
  static StoredStudy merge(const std::vector<std::string>& folders);
};

inline std::string run_folder(const std::string& id) { return "runs/" + id; }

}  // namespace starling
