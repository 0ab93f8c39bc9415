#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>

namespace starling {

/// The training that was computed for one run. docs/outputs.md defines each count.
struct Work {
  /// Something that kept steps from the tuned kernels, or from sharing a pass.
  struct Obstacle {
    std::string what;
    std::string why;
    auto operator<=>(const Obstacle&) const = default;
  };

  std::int64_t steps = 0;
  std::int64_t passes = 0;
  std::int64_t steps_of_other_runs = 0;  ///< In those same passes.
  std::int64_t examples = 0;
  std::int64_t padding = 0;
  double flops = 0;
  std::map<Obstacle, double> untuned_flops;
  std::set<Obstacle> unbatched;
};

/// Any thread may add to it.
class WorkCounter {
 public:
  void add(const Work& more) {
    const std::scoped_lock lock(mutex_);
    total_.steps += more.steps;
    total_.passes += more.passes;
    total_.steps_of_other_runs += more.steps_of_other_runs;
    total_.examples += more.examples;
    total_.padding += more.padding;
    total_.flops += more.flops;
    for (const auto& [obstacle, flops] : more.untuned_flops)
      total_.untuned_flops[obstacle] += flops;
    total_.unbatched.insert(more.unbatched.begin(), more.unbatched.end());
  }

  Work total() const {
    const std::scoped_lock lock(mutex_);
    return total_;
  }

 private:
  mutable std::mutex mutex_;
  Work total_;
};

}  // namespace starling
