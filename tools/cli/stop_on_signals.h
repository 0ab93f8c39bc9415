#pragma once

#include <thread>
#include "experiments/study.h"

namespace starling {

/// While it lives, the first Ctrl-C or SIGTERM stops the study in good order. If that would take
/// more than a second, besides the writing of checkpoints, the process ends without it. A second
/// signal ends the process at once. Neither can tear a file, since each appears only when it is
/// whole.
///
/// SIGUSR1, SIGUSR2 and SIGXCPU are how schedulers warn that a job's time is running out. They stop
/// the study too, and let that take as long as it needs.
class StopOnSignals {
 public:
  /// A rank that only computes for the leader never gives up by itself, since the leader needs it
  /// for the checkpoint.
  StopOnSignals(Study& study, bool only_computes);
  ~StopOnSignals();
  StopOnSignals(const StopOnSignals&) = delete;
  StopOnSignals& operator=(const StopOnSignals&) = delete;

 private:
  std::jthread watchdog_;
};

}  // namespace starling
