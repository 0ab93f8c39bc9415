#pragma once

#include "experiments/config/plan/plan.h"

// A key that is given either acts or is refused. A sweep may share one among runs in which it is
// idle, if at least one run reads it.

namespace starling {

/// Takes out of a config's `strategy` the keys that only other strategies have.
void set_aside_keys_of_other_strategies(Node& strategy, const Names& strategies, Plan& plan);

/// Finds the keys that cannot act in this run, and takes them out of its resolved config.
void set_aside_idle_keys(Plan& plan);

/// The conditional keys of all the runs of a study.
class SharedKeys {
 public:
  void add(const Plan& plan);
  /// Throws an InputError for a key that is idle in every run that has it.
  void require_each_to_act() const;

 private:
  std::map<std::string, std::optional<std::string>> refusals_;
};

}  // namespace starling
