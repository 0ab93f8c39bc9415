#include "sim/network/crowded_port.h"

#include <algorithm>

#include "sim/network/rates.h"

namespace starling {

Time CrowdedPort::Member::finish_at_own_limit() const {
  return later(since, sending_time(bits, own_limit));
}

void CrowdedPort::add(FlowId id, long double bits, double own_limit, Time now) {
  insert(id, {.own_limit = own_limit, .bits = served_at(now) + bits});
}

void CrowdedPort::insert(FlowId id, const Member& member) {
  members_[id] = member;
  if (member.is_limited) {
    limited_by_limit_.emplace(member.own_limit, id);
    limited_by_finish_.emplace(member.finish_at_own_limit(), id);
    sum_of_limits_ += member.own_limit;
  } else {
    sharing_by_limit_.emplace(member.own_limit, id);
    sharing_by_finish_.emplace(member.bits, id);
  }
}

long double CrowdedPort::remove(FlowId id, Time now) {
  const Member member = members_.extract(id).mapped();
  if (!member.is_limited) {
    sharing_by_limit_.erase({member.own_limit, id});
    sharing_by_finish_.erase({member.bits, id});
    return std::max(0.0L, member.bits - served_at(now));
  }
  limited_by_limit_.erase({member.own_limit, id});
  limited_by_finish_.erase({member.finish_at_own_limit(), id});
  sum_of_limits_ = limited_by_limit_.empty() ? 0 : sum_of_limits_ - member.own_limit;
  return bits_left_after(member.bits, now - member.since, member.own_limit);
}

double CrowdedPort::fair_share() const {
  const auto spare = static_cast<double>(capacity_ - sum_of_limits_);
  if (sharing_by_limit_.empty()) return spare >= 0 ? kUnlimited : 0;
  return spare / static_cast<double>(sharing_by_limit_.size());
}

void CrowdedPort::share(Time now) {
  served_ = served_at(now);
  since_ = now;
  // The first loop frees flows until every limit that binds is below both the share and the
  // limits that do not. The second then binds the lowest of those, which only raises the share.
  while (!limited_by_limit_.empty()) {
    const auto [limit, id] = *limited_by_limit_.rbegin();
    const bool is_lowest = sharing_by_limit_.empty() || limit <= sharing_by_limit_.begin()->first;
    if (is_lowest && limit <= fair_share()) break;
    add(id, remove(id, now), limit, now);
  }
  while (!sharing_by_limit_.empty() && sharing_by_limit_.begin()->first <= fair_share()) {
    const auto [limit, id] = *sharing_by_limit_.begin();
    insert(id, {.own_limit = limit, .is_limited = true, .bits = remove(id, now), .since = now});
  }
  rate_ = sharing_by_limit_.empty() ? 0 : fair_share();
  if (sharing_by_limit_.empty()) served_ = 0;
}

long double CrowdedPort::served_at(Time now) const {
  return served_ + (static_cast<long double>(now - since_) * rate_ / kSecond);
}

Time CrowdedPort::finish_at_fair_share(long double served) const {
  return later(since_, sending_time(std::max(0.0L, served - served_), rate_));
}

Time CrowdedPort::next_finish() const {
  return std::min(limited_by_finish_.empty() ? kNever : limited_by_finish_.begin()->first,
                  sharing_by_finish_.empty()
                      ? kNever
                      : finish_at_fair_share(sharing_by_finish_.begin()->first));
}

std::vector<CrowdedPort::FlowId> CrowdedPort::take_finished(Time now) {
  std::vector<FlowId> finished;
  for (const auto& [finish, id] : limited_by_finish_) {
    if (finish > now) break;
    finished.push_back(id);
  }
  for (const auto& [served, id] : sharing_by_finish_) {
    if (finish_at_fair_share(served) > now) break;
    finished.push_back(id);
  }
  for (const FlowId id : finished) remove(id, now);
  std::ranges::sort(finished);
  return finished;
}

}  // namespace starling
