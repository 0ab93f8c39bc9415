#include "sim/contacts/mobility/waypoints.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

#include "sim/contacts/mobility/crossings.h"
#include "sim/contacts/work_limits.h"

namespace starling {
namespace {

using namespace crossings;

/// One unbroken presence of a device.
struct Stint {
  DeviceId device = kNobody;
  std::span<const Waypoint> ahead;  ///< Its waypoints, from the leg that the scan has reached.

  Time start() const { return ahead.front().time; }
  Time end() const { return ahead.back().time; }
  Leg leg(std::size_t index) const {
    return {ahead[index].time, ahead[index + 1].time, ahead[index].point, ahead[index + 1].point};
  }
  /// The index of the leg that it is on at `time`, or else of the nearest.
  std::size_t leg_at(Time time) const {
    std::size_t index = 0;
    while (index + 2 < ahead.size() && ahead[index + 1].time <= time) ++index;
    return index;
  }
  Point nearest_place(Time time) const {
    return leg(leg_at(time)).at(std::clamp(time, start(), end()));
  }
};

std::vector<Stint> stints_of(const Movements& movements) {
  std::vector<Stint> stints;
  for (DeviceId device = 0; device < std::ssize(movements); ++device) {
    const std::span<const Waypoint> path = movements[device];
    for (std::size_t first = 0, last = 0; last < path.size(); ++last) {
      if (!path[last].is_silent) continue;
      if (last > first) stints.push_back({device, path.subspan(first, last + 1 - first)});
      first = last + 1;
    }
  }
  std::ranges::stable_sort(stints, {}, &Stint::start);
  return stints;
}

double length_of(Point vector) { return std::sqrt(dot(vector, vector)); }

/// Works through time in windows, as Proximity does, but looks only at the stints that are present.
/// Real crowds are uneven, so each window is as long as it can be without crowding the grid's
/// cells. A sighting's `device` is here the index of its stint.
class StintScan {
 public:
  StintScan(std::vector<Stint> stints, double range, Time last_start)
      : stints_(std::move(stints)), range_(range), last_start_(last_start) {}

  std::vector<Encounter> find_all() && {
    while (move_on()) {
      const Time until = choose_window();
      grid_.for_each_close_pair([&](const Sighting& one, const Sighting& other) {
        if (may_meet(one, other, range_)) follow(std::minmax(one.device, other.device), until);
      });
      now_ = until;
      erase_if(open_, [&](const auto& pair) { return found_[pair.second].end + kSeam < now_; });
    }
    for (const auto& [pair, place] : open_) follow(pair, kNever);
    std::erase_if(found_, [this](const Encounter& one) { return one.start > last_start_; });
    // Ties are shuffled, or low ids would always be served first.
    std::ranges::sort(found_, {}, [](const Encounter& one) {
      return std::tuple(one.start, subkey(subkey(0, one.a), one.b));
    });
    return std::move(found_);
  }

 private:
  /// Brings the present stints up to now, and skips time in which there are none. False at the end.
  bool move_on() {
    std::erase_if(present_, [&](int index) { return stints_[index].end() <= now_; });
    if (present_.empty()) {
      if (arrived_ == std::ssize(stints_)) return false;
      now_ = std::max(now_, stints_[arrived_].start());
    }
    for (; arrived_ < std::ssize(stints_) && stints_[arrived_].start() <= now_; ++arrived_) {
      if (stints_[arrived_].end() > now_) present_.push_back(arrived_);
    }
    for (const int index : present_) {
      Stint& stint = stints_[index];
      stint.ahead = stint.ahead.subspan(stint.leg_at(now_));
    }
    return now_ <= last_start_;
  }

  /// Fills the grid for the next window, and gives its end.
  Time choose_window() {
    sightings_.clear();
    for (const int index : present_)
      sightings_.push_back({.device = index, .middle = stints_[index].nearest_place(now_)});
    grid_.fill(sightings_, range_ * kMargin);
    // However short the window, there would be this much to do.
    const std::size_t least_work = present_.size() + grid_.close_pairs() + 8;

    constexpr std::size_t kSlack = 4;
    fill_grid();
    while (grid_.close_pairs() > kSlack * least_work && window_ > kMillisecond) {
      window_ /= 2;
      fill_grid();
    }
    const Time until = window_end();
    // Once a window holds several legs of each stint, a longer one saves nothing.
    if (2 * grid_.close_pairs() < kSlack * least_work && waypoints_ <= 8 * sightings_.size())
      window_ = std::min(2 * window_, kLongestTime);
    return until;
  }

  Time window_end() const { return now_ + window_; }

  void fill_grid() {
    const Time until = window_end();
    sightings_.clear();
    waypoints_ = 0;
    for (const int index : present_) sightings_.push_back(sight(index, until));
    for (int index = arrived_; index < std::ssize(stints_) && stints_[index].start() < until;
         ++index)
      sightings_.push_back(sight(index, until));
    double stray = 0;
    for (const Sighting& each : sightings_)
      stray = std::max(stray, length_of(each.drift) + each.doubt);
    grid_.fill(sightings_, (range_ + (2 * stray)) * kMargin);
  }

  /// The straight line through the window, and the farthest that any waypoint is from it.
  Sighting sight(int index, Time until) {
    const Stint& stint = stints_[index];
    const Leg line{now_, until, stint.nearest_place(now_), stint.nearest_place(until)};
    const Point across = difference(line.to, line.from);
    const Point drift{across.x / 2, across.y / 2, across.z / 2};
    Sighting sighting{.device = index, .middle = difference(line.to, drift), .drift = drift};
    for (const Waypoint& waypoint : stint.ahead) {
      if (waypoint.time >= until) break;
      if (waypoint.time <= now_) continue;
      ++waypoints_;
      sighting.doubt =
          std::max(sighting.doubt, length_of(difference(waypoint.point, line.at(waypoint.time))));
    }
    return sighting;
  }

  bool goes_on(Edge pair, Time time) const {
    const Encounter& latest = found_[open_.at(pair)];
    return latest.start <= last_start_ && time - latest.end <= kSeam;
  }

  /// With kNever, it follows only the pair's open contact, to its end.
  void follow(Edge pair, Time until) {
    const Stint& one = stints_[pair.first];
    const Stint& other = stints_[pair.second];
    const Time last = std::min({until, one.end(), other.end()});
    Time time = std::max({now_, one.start(), other.start()});
    for (std::size_t i = one.leg_at(time), j = other.leg_at(time); time < last;) {
      if (until == kNever && !goes_on(pair, time)) return;
      const Leg first = one.leg(i);
      const Leg second = other.leg(j);
      const Span both{std::max(first.start, second.start), std::min(first.end, second.end)};
      if (const std::optional<Span> inside = time_in_range(first, second, both, range_))
        record(pair, {std::max(inside->start, now_), std::min(inside->end, until)});
      time = both.end;
      if (first.end == time) ++i;
      if (second.end == time) ++j;
    }
  }

  void record(Edge pair, Span span) {
    if (span.start >= span.end) return;
    const auto [latest, is_new] = open_.try_emplace(pair, found_.size());
    if (!is_new && span.start - found_[latest->second].end <= kSeam) {
      found_[latest->second].end = span.end;
      return;
    }
    latest->second = found_.size();
    const auto [a, b] = std::minmax(stints_[pair.first].device, stints_[pair.second].device);
    found_.push_back({a, b, span.start, span.end});
    if (static_cast<double>(open_.size()) > kMostLinks) throw TooManyLinks();
  }

  std::vector<Stint> stints_;  ///< In order of start.
  double range_;
  Time last_start_;
  Time now_ = 0;
  Time window_ = kSecond;
  int arrived_ = 0;  ///< How many stints have started.
  std::vector<int> present_;
  std::vector<Sighting> sightings_;
  std::size_t waypoints_ = 0;  ///< How many lie within the window.
  Grid grid_;
  /// For each pair of stints that may still be in contact, its place in `found_`.
  boost::unordered_flat_map<Edge, std::size_t> open_;
  std::vector<Encounter> found_;
};

}  // namespace

std::vector<Encounter> encounters_of_stints(const Movements& movements, double range,
                                            Time last_start) {
  return StintScan(stints_of(movements), range, last_start).find_all();
}

}  // namespace starling
