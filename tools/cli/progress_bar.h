#pragma once

#include <thread>
#include "experiments/study.h"

namespace starling {

/// Draws a study's progress and time left on standard error, for as long as it lives.
class ProgressBar {
 public:
  explicit ProgressBar(const Study& study);

 private:
  void draw(const std::stop_token& stop) const;

  const Study* study_;
  std::jthread painter_;
};

}  // namespace starling
