#include "sim/contacts/mobility/proximity.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/base/prefetch.h"
#include "sim/contacts/mobility/crossings.h"
#include "sim/contacts/work_limits.h"

namespace starling {
namespace {

using namespace crossings;

constexpr std::size_t kMostCandidates = 16;

}  // namespace

Point Leg::at(Time time) const {
  const double share = static_cast<double>(time - start) / static_cast<double>(end - start);
  return {from.x + ((to.x - from.x) * share), from.y + ((to.y - from.y) * share),
          from.z + ((to.z - from.z) * share)};
}

Track track_along(Walker walker) {
  return [walker = std::move(walker), leg = Leg()](Time time) mutable -> std::optional<Point> {
    while (leg.end <= time) leg = walker();
    return leg.is_silent ? std::nullopt : std::optional(leg.at(time));
  };
}

Time Proximity::Limits::window() const {
  return std::llround(std::clamp(std::max(range, spacing) / (2 * top_speed), 1e-6, 3600.0) *
                      kSecond);
}

Proximity::Proximity(std::vector<Walker> walkers, const Limits& limits, RandomKey tie_key)
    : walkers_(std::move(walkers)),
      limits_(limits),
      tie_key_(tie_key),
      window_(limits.window()),
      legs_(walkers_.size()) {}

std::optional<Encounter> Proximity::next() {
  while (found_.empty() && scanned_until_ < limits_.end && scanned_until_ <= limits_.last_start)
    scan_window();
  if (found_.empty()) {
    // The last evaluation, which comes next, is when a large run needs the most memory.
    *this = Proximity({}, {.top_speed = 1}, tie_key_);
    return std::nullopt;
  }
  const Encounter encounter = found_.back();
  found_.pop_back();
  return encounter;
}

const Leg& Proximity::leg_at(DeviceId device, Time time) {
  auto& legs = legs_[device];
  if (!legs.empty() && time < legs.front().end) return legs.front();
  while (legs.empty() || legs.back().end <= time) legs.push_back(walkers_[device]());
  return *std::ranges::upper_bound(legs, time, {}, &Leg::end);
}

Sighting Proximity::sight(DeviceId device, Time window_end) {
  const Time half = (window_end - scanned_until_) / 2;
  const Leg& leg = leg_at(device, scanned_until_ + half);
  Sighting sighting{.device = device, .middle = leg.at(scanned_until_ + half)};
  if (leg.start <= scanned_until_ && window_end <= leg.end) {
    sighting.drift = difference(leg.at(window_end), sighting.middle);
  } else {
    sighting.doubt = limits_.top_speed * to_seconds(half + 1);
  }
  auto& legs = legs_[device];
  if (legs.front().end <= scanned_until_)
    legs.erase(legs.begin(), std::ranges::upper_bound(legs, scanned_until_, {}, &Leg::end));
  return sighting;
}

void Proximity::scan_window() {
  // A jump ends the window, since the grid shows only one side of it.
  const auto jump = std::ranges::upper_bound(limits_.jumps, scanned_until_);
  const Time window_end = std::min(
      {scanned_until_ + window_, limits_.end, jump == limits_.jumps.end() ? kNever : *jump});
  sightings_.clear();
  for (DeviceId device = 0; device < std::ssize(legs_); ++device)
    sightings_.push_back(sight(device, window_end));
  // Each device strays at most half a window's travel from where it is in the middle of it.
  grid_.fill(sightings_, (limits_.range + (limits_.top_speed * to_seconds(window_))) * kMargin);
  grid_.for_each_close_pair([&](const Sighting& one, const Sighting& other) {
    if (!may_meet(one, other, limits_.range)) return;
    candidates_.emplace_back(std::minmax(one.device, other.device));
    for (const DeviceId device : {one.device, other.device}) prefetch(legs_[device]);
    if (candidates_.size() == kMostCandidates) follow_candidates(window_end);
  });
  follow_candidates(window_end);

  scanned_until_ = window_end;
  erase_if(ongoing_, [&](const auto& pair) { return pair.second <= window_end; });
  std::erase_if(found_, [this](const Encounter& one) { return one.start > limits_.last_start; });
  const auto tie = [this](const Encounter& one) { return subkey(subkey(tie_key_, one.a), one.b); };
  std::ranges::sort(found_, [&](const Encounter& one, const Encounter& other) {
    return one.start != other.start ? one.start > other.start : tie(one) > tie(other);
  });
}

void Proximity::follow_candidates(Time window_end) {
  for (const auto& [a, b] : candidates_) follow_pair(a, b, window_end);
  candidates_.clear();
  if (static_cast<double>(std::max(ongoing_.size(), found_.size())) > kMostLinks)
    throw TooManyLinks();
}

void Proximity::follow_pair(DeviceId a, DeviceId b, Time window_end) {
  const auto known = ongoing_.find({a, b});
  const Time from = known == ongoing_.end() ? scanned_until_ : known->second;
  std::optional<Span> open;
  const auto finish = [&] {
    if (!open) return;
    found_.push_back({a, b, open->start, std::min(open->end, limits_.end)});
    if (open->end > window_end) ongoing_[{a, b}] = open->end;
    open.reset();
  };
  std::int64_t moves_ahead = limits_.moves_ahead;
  for (Time time = from; time < limits_.end && (time < window_end || open);) {
    if (open && time > limits_.last_start && moves_ahead-- == 0) {
      open->end = limits_.end;
      break;
    }
    const Leg first = leg_at(a, time);
    const Leg second = leg_at(b, time);
    const Span both{std::max(first.start, second.start), std::min(first.end, second.end)};
    const std::optional<Span> inside = time_in_range(first, second, both, limits_.range);
    if (open && inside && inside->start - open->end <= kSeam) {
      open->end = inside->end;
    } else {
      finish();
      if (inside && inside->end > from && inside->start < window_end) {
        open = Span{std::max(inside->start, from), inside->end};
      }
    }
    time = both.end;
    if (open && time - open->end > kSeam) finish();
  }
  finish();
}

}  // namespace starling
