#pragma once

#include <thread>
#include "experiments/study.h"

namespace starling {

/// While it lives, the first Ctrl-C or SIGTERM stops the study in good order. If that would take
/// more than a second, besides the writing of checkpoints, the process ends without it. A second
/// signal ends the process at once. Neither can tear a file, since each appears only when it is
/// whole.
class StopOnSignals {
 public:
  explicit StopOnSignals(Study& study);
  ~StopOnSignals();
  StopOnSignals(const StopOnSignals&) = delete;
  StopOnSignals& operator=(const StopOnSignals&) = delete;

 private:
  std::jthread watchdog_;
};

}  // namespace starling
