#pragma once

#include <thread>

#include "experiments/run/job.h"
#include "sim/dataflow/distributed/transport.h"

namespace starling {

/// The ranks of a split study that work in this process, each on a thread of its own. They compute
/// for one run after another, until the leader dismisses them.
class RankWorkers {
 public:
  /// What a rank has for one of the study's runs.
  using JobMaker = std::function<Job(std::size_t run, int rank)>;

  RankWorkers(std::unique_ptr<Transport> transport, JobMaker make_job);
  /// In the leader's process, it dismisses all ranks.
  ~RankWorkers();
  RankWorkers(const RankWorkers&) = delete;
  RankWorkers& operator=(const RankWorkers&) = delete;

  Transport& transport() { return *transport_; }
  /// For the other processes. Throws Abandoned if the leader is lost.
  void wait_for_dismissal();

 private:
  void serve(int rank);
  void serve_one_run(int rank, RankMessage& beginning);

  std::unique_ptr<Transport> transport_;
  JobMaker make_job_;
  std::vector<std::jthread> threads_;
};

}  // namespace starling
