#pragma once

#include <map>
#include "experiments/results/stored_study.h"
#include "sim/settings/node.h"

// Which runs may stand in one table.

namespace starling {

/// Refuses runs that stop after the same number of rounds, where a round is not the same thing.
class RoundsCheck {
 public:
  /// `kind` is as WorldPlan::kind_of_round() gives it. `config` has the run's `stop`.
  void add(const std::string& strategy, const std::string& kind, const Node& config);

 private:
  /// The strategy and the kind of round of the first run with each stop.rounds.
  std::map<std::string, std::pair<std::string, std::string>> first_by_stop_;
};

/// A dotted key whose value differs between two resolved configs.
struct ConfigChange {
  std::string key, was, now;
};

/// Leaves out `name` and `output`, which decide no number.
std::vector<ConfigChange> changes_between(const Node& was, const Node& now);

/// For runs that were not checked as one sweep; `origins` numbers the study that each run is from.
/// Throws an InputError if they cannot be compared. Otherwise it gives the keys in which the
/// studies differ although those are not swept.
std::vector<std::string> check_merged_runs(const StoredStudy& study,
                                           const std::map<std::string, std::size_t>& origins);

}  // namespace starling
