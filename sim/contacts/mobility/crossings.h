#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "sim/contacts/mobility/proximity.h"

/// The geometry that the scans of movement share.
namespace starling::crossings {

/// Rounding at a leg's end must not split an encounter in two.
inline constexpr Time kSeam = kMicrosecond;

/// Rounding must not hide a pair that comes just within range.
inline constexpr double kMargin = 1.001;

struct Span {
  Time start = 0;
  Time end = 0;
};

inline Point difference(Point a, Point b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }

inline double dot(Point a, Point b) { return (a.x * b.x) + (a.y * b.y) + (a.z * b.z); }

/// When two legs are within range during `both`, the time that they share: the roots of
/// |gap + drift * t| = range. The result does not depend on where the scan's windows fall.
inline std::optional<Span> time_in_range(const Leg& a, const Leg& b, Span both, double range) {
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
    return both.start + nearest_time(share * (both.end - both.start));
  };
  const Span inside{time_of(-std::sqrt(discriminant)), time_of(std::sqrt(discriminant))};
  return inside.start < inside.end ? std::optional(inside) : std::nullopt;
}

/// Whether two devices may come within range in a window. It errs only towards yes.
inline bool may_meet(const Sighting& one, const Sighting& other, double range) {
  const Point gap = difference(one.middle, other.middle);
  const Point drift = difference(one.drift, other.drift);
  const double nearest = std::clamp(-dot(gap, drift) / (dot(drift, drift) + 1e-300), -1.0, 1.0);
  const Point least{gap.x + (drift.x * nearest), gap.y + (drift.y * nearest),
                    gap.z + (drift.z * nearest)};
  const double reach = (range + one.doubt + other.doubt) * kMargin;
  return dot(least, least) <= reach * reach;
}

}  // namespace starling::crossings
