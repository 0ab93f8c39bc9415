#pragma once

#include <atomic>
#include <cstddef>
#include <thread>

#include "sim/graph/executor.h"

namespace starling {

/// Draws a study's progress and time left on standard error, for as long as it lives.
class ProgressBar {
 public:
  ProgressBar(const Watch& watch, std::size_t runs);

  void start_run(std::size_t index) { run_ = index; }

 private:
  void draw(const std::stop_token& stop) const;

  const Watch* watch_;
  std::size_t runs_;
  std::atomic<std::size_t> run_ = 0;
  std::jthread painter_;
};

}  // namespace starling
