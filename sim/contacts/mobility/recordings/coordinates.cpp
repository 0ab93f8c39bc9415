#include "sim/contacts/mobility/recordings/recording.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "sim/base/errors.h"
#include "sim/contacts/mobility/crossings.h"

namespace starling {
namespace {

/// Some sets count longitude from 0 to 360.
bool is_on_the_globe(Point degrees) {
  return degrees.x >= -180 && degrees.x <= 360 && std::abs(degrees.y) <= 90;
}

/// What the numbers tell of their unit.
struct UnitEvidence {
  std::int64_t fixes = 0;
  std::int64_t on_the_globe = 0;
  std::int64_t slow_moves = 0;
  std::int64_t fast_moves = 0;
  bool has_fine_digits = false;

  void add(const Fix& fix) {
    ++fixes;
    if (is_on_the_globe(fix.point)) ++on_the_globe;
    has_fine_digits = has_fine_digits || std::abs(std::remainder(fix.point.x, 0.01)) > 1e-7;
  }

  void add_move(const Fix& from, const Fix& to) {
    // This many units a second are 2,000 km/h in degrees, and 5 mm/s in metres.
    constexpr double kBetweenUnits = 0.005;
    const double length = std::hypot(to.point.x - from.point.x, to.point.y - from.point.y);
    if (length == 0 || from.time == to.time) return;
    ++(length < kBetweenUnits * to_seconds(to.time - from.time) ? slow_moves : fast_moves);
  }

  bool suggests_degrees() const {
    return 2 * on_the_globe > fixes &&
           (slow_moves + fast_moves == 0 ? has_fine_digits : slow_moves > fast_moves);
  }
};

constexpr double kRadiansInADegree = std::numbers::pi / 180;

/// Metres from the Earth's centre, by the constants of WGS 84.
Point earth_centred(Point degrees) {
  constexpr double kEquatorRadius = 6'378'137;
  constexpr double kFlattening = 1 / 298.257223563;
  constexpr double kEccentricitySquared = kFlattening * (2 - kFlattening);
  const double longitude = degrees.x * kRadiansInADegree;
  const double latitude = degrees.y * kRadiansInADegree;
  const double sine = std::sin(latitude);
  const double normal = kEquatorRadius / std::sqrt(1 - (kEccentricitySquared * sine * sine));
  const double from_axis = (normal + degrees.z) * std::cos(latitude);
  return {from_axis * std::cos(longitude), from_axis * std::sin(longitude),
          ((normal * (1 - kEccentricitySquared)) + degrees.z) * sine};
}

/// The longitude and latitude of the median device. No outlier and no meridian can move it far.
Point middle_of(const RawFixes& fixes) {
  std::vector<Point> directions;
  for (const std::vector<Fix>& own : fixes.devices) {
    if (own.empty()) continue;
    const Point degrees = own[own.size() / 2].point;
    directions.push_back({std::cos(degrees.x * kRadiansInADegree),
                          std::sin(degrees.x * kRadiansInADegree), degrees.y});
  }
  if (directions.empty()) return {};
  const auto median = [&](double Point::* axis) {
    const auto middle = directions.begin() + (std::ssize(directions) / 2);
    std::ranges::nth_element(directions, middle, {}, axis);
    return (*middle).*axis;
  };
  return {std::atan2(median(&Point::y), median(&Point::x)) / kRadiansInADegree, median(&Point::z)};
}

void drop_impossible_degrees(RawFixes& fixes) {
  FaultyRows zeros;
  FaultyRows off_the_globe;
  std::int64_t all = 0;
  for (std::vector<Fix>& own : fixes.devices) {
    all += std::ssize(own);
    std::erase_if(own, [&](const Fix& fix) {
      const bool is_zero = fix.point.x == 0 && fix.point.y == 0;
      if (!is_zero && is_on_the_globe(fix.point)) return false;
      (is_zero ? zeros : off_the_globe).add(fix.line);
      return true;
    });
  }
  if (2 * off_the_globe.count() > all - zeros.count()) {
    throw InputError(fixes.where(off_the_globe.first_line()),
                     "this position, like most, is off the globe. Check that latitude and "
                     "longitude are not swapped; if they are metres, set 'coordinates: metres'");
  }
  zeros.warn(fixes, "skipped a position at 0, 0, which a receiver gives when it has no fix");
  off_the_globe.warn(fixes, "skipped a position that is off the globe");
}

}  // namespace

void check_coordinate_unit(const RawFixes& fixes) {
  UnitEvidence evidence;
  for (const std::vector<Fix>& own : fixes.devices) {
    const Fix* last = nullptr;
    for (const Fix& fix : own) {
      // These are glitches, which say nothing of the unit.
      if (fix.point.x == 0 && fix.point.y == 0) continue;
      if (fixes.says_degrees && !is_on_the_globe(fix.point)) continue;
      evidence.add(fix);
      if (last != nullptr) evidence.add_move(*last, fix);
      last = &fix;
    }
  }
  if (!fixes.says_degrees && evidence.suggests_degrees()) {
    throw InputError({fixes.source},
                     "its x and y look like longitude and latitude; say which they are with "
                     "'coordinates: degrees' or 'coordinates: metres'");
  }
  if (fixes.says_degrees && evidence.fast_moves > evidence.slow_moves) {
    throw InputError(
        {fixes.source},
        "it claims to hold degrees, but then most moves are faster than sound. If they "
        "are metres, as SUMO writes for a network without a projection, set "
        "'coordinates: metres'; otherwise check the unit of its times");
  }
}

void degrees_to_metres(RawFixes& fixes) {
  using crossings::dot;
  drop_impossible_degrees(fixes);
  const Point middle = middle_of(fixes);
  const Point origin = earth_centred(middle);
  const double longitude = middle.x * kRadiansInADegree;
  const double latitude = middle.y * kRadiansInADegree;
  const Point east{-std::sin(longitude), std::cos(longitude), 0};
  const Point north{-std::sin(latitude) * east.y, std::sin(latitude) * east.x, std::cos(latitude)};
  const Point up{std::cos(latitude) * east.y, -std::cos(latitude) * east.x, std::sin(latitude)};
  for (std::vector<Fix>& own : fixes.devices) {
    for (Fix& fix : own) {
      const Point offset = crossings::difference(earth_centred(fix.point), origin);
      fix.point = {dot(offset, east), dot(offset, north), dot(offset, up)};
    }
  }
}

}  // namespace starling
