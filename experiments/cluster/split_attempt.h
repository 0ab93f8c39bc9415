#pragma once

#include "experiments/cluster/rank_control.h"
#include "experiments/run/job.h"
#include "sim/dataflow/distributed/dispatcher.h"
#include "sim/dataflow/distributed/forecast.h"

namespace starling {

rank_protocol::Ready identity_of(const Job& job, int rank);
/// How a run's ops would be shared out.
SplitSettings split_settings_for(const Job& job);

/// The leader's side of one attempt at a split run. While it lives, every rank works on that run.
class SplitAttempt {
 public:
  /// Throws Abandoned if a rank cannot begin, or would compute something else.
  explicit SplitAttempt(const Job& job);
  ~SplitAttempt();
  SplitAttempt(const SplitAttempt&) = delete;
  SplitAttempt& operator=(const SplitAttempt&) = delete;

  /// It packs and unpacks the values that the leader reads, and computes nothing.
  Backend& backend() { return *backend_; }
  std::unique_ptr<Executor> make_executor(RunControl& control);
  /// Ends the ranks' work, and adds what they did to the job's profile and to `work`, if there are
  /// those.
  void end(WorkCounter* work);
  Moves moves() const { return moves_; }

 private:
  /// Empty if all is well.
  std::string hear_from_all_ranks();

  const Job* job_;
  Transport* transport_;
  std::unique_ptr<Backend> backend_;
  Moves moves_;
  int working_ = 0;
};

/// How long the job would take on various numbers of cores and ranks.
std::vector<Forecast> predict(const Job& job, const OpHistory& history, double bits_per_second);

}  // namespace starling
