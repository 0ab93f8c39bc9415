#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace starling {

/// Finds the most that a further thread can add to the memory of a run. A large op that all other
/// large ones wait for, or are waited for by, never runs beside one of them.
class ConcurrentOps {
 public:
  /// Numbers the large ops from 1. A value has the mark of the last one that it derives from.
  using Mark = std::int64_t;

  /// Takes the ops in an order in which they could run. `after` is the latest mark of the op's
  /// inputs, and the result is that of its outputs.
  Mark add(double bytes, Mark after) {
    const auto beside = std::ranges::upper_bound(large_, after, {}, &LargeOp::mark);
    if (beside != large_.end()) second_ = std::max(second_, std::min(bytes, beside->bytes));
    if (bytes <= second_) return after;
    while (!large_.empty() && large_.back().bytes <= bytes) large_.pop_back();
    large_.push_back({++marks_, bytes});
    return marks_;
  }

  /// Of any two ops that may run at once, the smaller takes at most this.
  double second_largest() const { return second_; }

 private:
  struct LargeOp {
    Mark mark = 0;
    double bytes = 0;
  };

  /// Each is larger than all that follow it. Those above `second_` lie on one chain of dependence,
  /// which is why one mark says which of them a value derives from.
  std::vector<LargeOp> large_;
  Mark marks_ = 0;
  double second_ = 0;
};

}  // namespace starling
