#pragma once

#include "models/spec/work_counter.h"
#include "sim/dataflow/distributed/rank_messages.h"

// How a run of a split study begins and ends.

namespace starling::rank_protocol {

struct Begin {
  static constexpr Kind kKind = Kind::kBegin;
  std::uint64_t run = 0;
  bool is_profiled = false;
};

/// All that could make a rank compute other numbers than the leader would.
struct Ready {
  static constexpr Kind kKind = Kind::kReady;
  int rank = 0;
  std::string fingerprint;
  std::string program;
  std::string processor;
};

/// A rank answers each Begin with one of these. If it has given up, the body says why.
struct Ended {
  static constexpr Kind kKind = Kind::kEnded;

  struct Activity {
    std::string name;
    double seconds = 0;
    std::int64_t count = 0;
  };
  struct Untuned {
    Work::Obstacle obstacle;
    double flops = 0;
  };

  std::vector<Activity> activities;
  std::int64_t steps = 0, passes = 0, examples = 0, padding = 0;
  double flops = 0;
  std::vector<Untuned> untuned;
  std::vector<Work::Obstacle> unbatched;
  std::vector<std::string> warnings;
};

}  // namespace starling::rank_protocol
