#pragma once

#include <map>
#include <optional>
#include <string>

#include "experiments/config/plan/plan.h"
#include "sim/base/memory_limit.h"

namespace starling {

/// Estimates what the runs of a study need, and keeps its process within runtime.memory_limit, or
/// else within the machine, from the loading of the data on.
class StudyMemory {
 public:
  /// Any thread may call `stop`, once a limit has been reached.
  StudyMemory(const Compute& compute, std::function<void()> stop);

  /// Takes the limit from a run's config. Of several runs, the largest holds.
  void heed(const Node& config);
  /// Leaves this process its share of the limit, where the ranks of a machine divide it.
  void share_among(int processes);

  /// Gives the plan the result of a rehearsal, if the limit is near enough to make that worth its
  /// time, or if `is_asked`. Runs that are alike share one.
  void rehearse(Plan& plan, bool is_asked);
  /// Gives it only the result of an earlier one.
  void recall(Plan& plan) const;

  /// The message for a limit that was reached before any run began, and after.
  std::string refusal() const;
  std::string reason_to_stop() const;

 private:
  void apply();
  std::string limit_in_words() const;

  const Compute* compute_;
  RunControl rehearsing_;
  double largest_ = 0;
  bool is_the_machines_ = false;
  int sharers_ = 1;
  std::map<std::string, MemoryUse> rehearsed_;
  MemoryLimit limit_;
};

}  // namespace starling
