#pragma once

#include "experiments/results/output_folder.h"
#include "experiments/run/checkpoint.h"
#include "experiments/run/job.h"

namespace starling {

/// The files from which a run can go on: its checkpoint while it is unfinished, and its final state
/// once it has reached its stop. Both are snapshots, which only a replay of the same ops can use.
class SavedState {
 public:
  static constexpr const char* kCheckpoint = "checkpoint";

  SavedState(const Job& job, OutputFolder& folder);

  /// The run's own checkpoint, or else the state of the shorter run that it extends.
  std::optional<Snapshot> load();
  /// Forgets what load() found, so that the run is made from its beginning.
  void start_afresh();

  /// The stops of the shorter runs that the loaded snapshot has passed through.
  const std::vector<Stop>& earlier_stops() const { return earlier_stops_; }
  Checkpoint& checkpoint() { return checkpoint_; }
  Checkpoint& final_state() { return final_state_; }

 private:
  std::optional<Snapshot> load_shorter_run(const ShorterRun& shorter);

  const Job* job_;
  OutputFolder* folder_;
  Checkpoint checkpoint_;
  Checkpoint final_state_;
  std::vector<Stop> earlier_stops_;
};

}  // namespace starling
