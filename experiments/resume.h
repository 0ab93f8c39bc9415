#pragma once

#include "experiments/output/manifest.h"
#include "experiments/run/job.h"

namespace starling {

/// Matches the runs of a config with those that its output folder already holds.
class Resumption {
 public:
  explicit Resumption(std::string folder);

  /// Takes each run of the sweep, in order.
  void add(const Plan& plan);
  /// Call it once all are added. A run that another build stored under another id gets that id.
  void settle(StudyIndex& index);

  /// Throws an InputError that says what changed if the folder has runs, and the config continues
  /// none of them. `first` is the plan of its first run.
  void check_same_study(const StudyIndex& index, const Plan& first) const;
  /// The longest stored run of which this one is an extension.
  std::optional<ShorterRun> shorter_run(std::size_t run) const;

 private:
  struct Twin {
    std::string id;
    StoredManifest manifest;
  };
  struct Match {
    std::string twin_id;
    std::map<std::string, ShorterRun> shorter_by_id;
  };

  void read_stored_run(const std::string& id);
  [[noreturn]] void refuse(const std::string& stored_id, const Plan& first) const;

  std::string folder_;
  std::map<std::string, Node> stored_stops_;  ///< Each different stop section, by its text.
  std::multimap<std::string, Twin> finished_by_config_;
  std::vector<Match> matches_;
};

/// Whether the run's folder holds all that is wanted of it, whole; see contents_of().
bool is_done(const std::string& run_folder, const std::string& contents, bool dry_run);

}  // namespace starling
