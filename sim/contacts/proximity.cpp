#include "sim/contacts/proximity.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/contacts/work_limits.h"

namespace starling {
namespace {

/// Rounding at a leg's end must not split an encounter in two.
constexpr Time kSeam = kMicrosecond;

struct Span {
  Time start = 0;
  Time end = 0;
};

Point difference(Point a, Point b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }

double dot(Point a, Point b) { return (a.x * b.x) + (a.y * b.y) + (a.z * b.z); }

/// When two legs are within range during `both`, the time that they share: the roots of
/// |gap + drift * t| = range. The result does not depend on where the scan's windows fall.
std::optional<Span> time_in_range(const Leg& a, const Leg& b, Span both, double range) {
  if (a.is_silent || b.is_silent) return std::nullopt;
  const auto gap_at = [&](Time time) { return difference(a.at(time), b.at(time)); };
  const Point gap = gap_at(both.start);
  const Point drift = difference(gap_at(both.end), gap);
  const double square = dot(drift, drift);
  const double half_linear = dot(gap, drift);
  const double constant = dot(gap, gap) - (range * range);
  if (square == 0) return constant <= 0 ? std::optional(both) : std::nullopt;
  const double discriminant = (half_linear * half_linear) - (square * constant);
  if (discriminant <= 0) return std::nullopt;
  const auto time_of = [&](double root) -> Time {
    const long double share = std::clamp((root - half_linear) / square, 0.0, 1.0);
    return both.start + std::llround(share * (both.end - both.start));
  };
  const Span inside{time_of(-std::sqrt(discriminant)), time_of(std::sqrt(discriminant))};
  return inside.start < inside.end ? std::optional(inside) : std::nullopt;
}

struct Placed {
  std::int64_t column = 0;
  std::int64_t row = 0;
  DeviceId device = kNobody;
  Point point;

  std::pair<std::int64_t, std::int64_t> cell() const { return {column, row}; }
};

}  // namespace

Point Leg::at(Time time) const {
  const double share = static_cast<double>(time - start) / static_cast<double>(end - start);
  return {from.x + ((to.x - from.x) * share), from.y + ((to.y - from.y) * share),
          from.z + ((to.z - from.z) * share)};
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
  while (found_.empty() && scanned_until_ < limits_.end) scan_window();
  if (found_.empty()) return std::nullopt;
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

void Proximity::scan_window() {
  // A jump ends the window, since the grid shows only one side of it.
  const auto jump = std::ranges::upper_bound(limits_.jumps, scanned_until_);
  const Time window_end = std::min(
      {scanned_until_ + window_, limits_.end, jump == limits_.jumps.end() ? kNever : *jump});
  const Time middle = scanned_until_ + ((window_end - scanned_until_) / 2);
  // Each device strays at most half a window's travel from where it is in the middle of it.
  const double reach = (limits_.range + (limits_.top_speed * to_seconds(window_))) * 1.001;

  std::vector<Placed> grid;
  grid.reserve(legs_.size());
  for (DeviceId device = 0; device < std::ssize(legs_); ++device) {
    const Point point = leg_at(device, middle).at(middle);
    auto& legs = legs_[device];
    legs.erase(legs.begin(), std::ranges::upper_bound(legs, scanned_until_, {}, &Leg::end));
    grid.push_back({std::llround(point.x / reach), std::llround(point.y / reach), device, point});
  }
  std::ranges::sort(grid, [](const Placed& a, const Placed& b) { return a.cell() < b.cell(); });

  auto next_column = grid.begin();
  for (auto one = grid.begin(); one != grid.end(); ++one) {
    const auto try_until = [&](auto other, std::int64_t column) {
      for (; other != grid.end() && other->cell() <= std::pair(column, one->row + 1); ++other) {
        const Point gap = difference(one->point, other->point);
        if (dot(gap, gap) > reach * reach) continue;
        follow_pair(std::min(one->device, other->device), std::max(one->device, other->device),
                    window_end);
      }
    };
    try_until(one + 1, one->column);
    const std::pair first_neighbour(one->column + 1, one->row - 1);
    while (next_column != grid.end() && next_column->cell() < first_neighbour) ++next_column;
    try_until(next_column, one->column + 1);
    if (static_cast<double>(ongoing_.size()) > kMostLinks ||
        static_cast<double>(found_.size()) > kMostLinks)
      throw TooManyLinks();
  }

  scanned_until_ = window_end;
  erase_if(ongoing_, [&](const auto& pair) { return pair.second <= window_end; });
  const auto tie = [this](const Encounter& one) { return subkey(subkey(tie_key_, one.a), one.b); };
  std::ranges::sort(found_, [&](const Encounter& one, const Encounter& other) {
    return one.start != other.start ? one.start > other.start : tie(one) > tie(other);
  });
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
  for (Time time = from; time < limits_.end && (time < window_end || open);) {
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
