#pragma once

#include <deque>
#include <map>
#include "experiments/run/job.h"

namespace starling {

/// Sorts a sweep's runs into groups that go side by side and share their batches. A run's
/// companions can change how its sums round, so the groups follow from the sweep alone, and not
/// from the number of threads or ranks or from which runs are done.
class RunGroups {
 public:
  /// Call it in the sweep's order.
  void add(std::size_t run, const Plan& plan, bool dry_run);

  std::size_t size() const { return groups_.size(); }
  const std::vector<std::size_t>& runs_of(std::size_t group) const { return groups_[group].runs; }
  std::size_t most_runs() const;
  /// For the group that needs the most, of those that could hold several runs.
  double memory_needed() const;

 private:
  struct Group {
    std::vector<std::size_t> runs;
    double needed = 0;
    double resident = 0;
  };

  std::vector<Group> groups_;
  std::map<std::string, std::size_t> newest_by_likeness_;
};

/// Runs the jobs of one group, each under the control of the same number. One that fails beside
/// others is tried again alone, since they may be what filled the GPU.
std::vector<RunResult> run_side_by_side(std::vector<Job> jobs, std::deque<RunControl>& controls);

}  // namespace starling
