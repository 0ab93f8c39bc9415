#pragma once

#include <cstdint>
#include <set>
#include <unordered_map>
#include <vector>

#include "sim/base/time.h"

namespace starling {

/// Max-min fair sharing of one capacity among flows that share nothing else, as at a server with
/// thousands of clients. A change costs a logarithm of their number, and not a visit to each.
///
/// A flow whose own limit is below the fair share runs at that limit. All others run at the fair
/// share, so one count of the bits that each has been served tells how far they all are.
class CrowdedPort {
 public:
  using FlowId = std::uint64_t;

  explicit CrowdedPort(double capacity) : capacity_(capacity) {}

  void add(FlowId id, long double bits, double own_limit, Time now);
  /// Returns the bits that it had left.
  long double remove(FlowId id, Time now);
  /// Works out the fair share anew. No time may pass between a change and this.
  void share(Time now);

  /// When the next flow will have sent its last bit, if nothing changes.
  Time next_finish() const;
  /// Removes those that have sent it, and returns them in the order of their ids.
  std::vector<FlowId> take_finished(Time now);

 private:
  struct Member {
    double own_limit = 0;
    bool is_limited = false;
    /// A limited flow had this many bits left at `since`. Any other ends when `served_` is this.
    long double bits = 0;
    Time since = 0;

    Time finish_at_own_limit() const;
  };

  void insert(FlowId id, const Member& member);
  long double served_at(Time now) const;
  Time finish_at_fair_share(long double served) const;
  double fair_share() const;

  double capacity_;
  double rate_ = 0;
  long double served_ = 0;  ///< As of `since_`.
  Time since_ = 0;
  long double sum_of_limits_ = 0;  ///< Of the limited flows.
  std::unordered_map<FlowId, Member> members_;
  std::set<std::pair<double, FlowId>> limited_by_limit_;
  std::set<std::pair<double, FlowId>> sharing_by_limit_;
  std::set<std::pair<Time, FlowId>> limited_by_finish_;
  std::set<std::pair<long double, FlowId>> sharing_by_finish_;
};

}  // namespace starling
