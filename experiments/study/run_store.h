#pragma once

#include "experiments/results/stored_study.h"
#include "experiments/study/resume.h"
#include "experiments/study/study_plan.h"

namespace starling {

/// A study's output folder: which of its runs are there already, and where the others go.
class RunStore {
 public:
  /// Both must outlive it.
  RunStore(const StudyOptions& options, StudyPlan& study) : options_(&options), study_(&study) {}

  /// Takes each run of the sweep, in order. The first one names the folder.
  void add(const Plan& plan);
  /// Call it once all are added.
  void settle();

  const std::string& path() const { return path_; }
  std::string folder_of(std::size_t run) const {
    return path_ + "/" + run_folder(study_->index.runs.at(run).id);
  }
  std::vector<std::size_t> runs_to_do(std::size_t group) const;
  /// The longest stored run of which this one is an extension.
  std::optional<ShorterRun> shorter_run(std::size_t run) const {
    return resumption_ ? resumption_->shorter_run(run) : std::nullopt;
  }

  /// What is left to do.
  struct Work {
    std::vector<std::size_t> groups;
    std::vector<std::size_t> runs;
  };
  /// Takes the folder for this study. Only the leader calls this, and the next.
  Work open();
  /// Writes the tables and the report of the runs that have finished, and gives the folder up.
  StoredStudy close();

 private:
  FolderUse folder_use() const;

  const StudyOptions* options_;
  StudyPlan* study_;
  std::string path_;
  std::optional<Resumption> resumption_;
  std::unique_ptr<OutputFolder> folder_;
};

}  // namespace starling
