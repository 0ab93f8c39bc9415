#pragma once

#include "experiments/results/manifest.h"
#include "experiments/results/output_folder.h"
#include "experiments/run/job.h"

namespace starling {

/// Matches the runs of a config with those that its output folder already holds.
class Resumption {
 public:
  explicit Resumption(std::string folder);

  /// Takes each run of the sweep, in order.
  void add(const Plan& plan);
  /// Call it once all are added.
  void settle(const StudyIndex& index);

  /// Throws an InputError that says what changed if the folder has runs, and the config continues
  /// none of them. `first` is the plan of its first run.
  void check_same_study(const StudyIndex& index, const Plan& first) const;
  /// Throws an InputError if the folder has real results or checkpoints.
  void check_dry_run() const;
  /// The longest stored run of which this one is an extension.
  std::optional<ShorterRun> shorter_run(std::size_t run) const;

 private:
  void read_stored_run(const std::string& id);
  [[noreturn]] void refuse(const std::string& stored_id, const Plan& first) const;

  std::string folder_;
  std::map<std::string, Node> stored_stops_;  ///< Each different stop section, by its text.
  std::vector<std::map<std::string, ShorterRun>> shorter_by_id_;  ///< For each run.
  std::string real_run_;  ///< The folder of one that has trained, if any has.
};

/// If the folder's study is of another revision, this moves its index, tables and report, which
/// are among `files`, to a folder within, where it still opens. Its runs stay where they are.
void set_aside_other_revision(OutputFolder& folder, const std::vector<std::string>& files);

/// The keys of `output`, with their values, by which the finished run in the folder wrote more than
/// `plan` would. A run that is made again writes those too, so that all its files stay of one
/// piece.
std::vector<Node> further_outputs(const std::string& run_folder, const Plan& plan);

/// Whether the run's folder holds all that is wanted of it, whole; see contents_of().
bool is_done(const std::string& run_folder, const std::vector<std::string>& contents);

}  // namespace starling
