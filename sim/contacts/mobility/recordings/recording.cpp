#include "sim/contacts/mobility/recordings/recording.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "sim/base/log.h"
#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/contacts/roster.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

void sort_by_time(RawFixes& fixes) {
  const auto key = [](const Fix& fix) {
    return std::tie(fix.time, fix.point.x, fix.point.y, fix.point.z);
  };
  Time first = fixes.start.value_or(kNever);
  for (std::vector<Fix>& own : fixes.devices) {
    if (!std::ranges::is_sorted(own, {}, key)) std::ranges::sort(own, {}, key);
    if (!own.empty()) first = std::min(first, own.front().time);
  }
  for (const std::vector<Fix>& own : fixes.devices) {
    if (!own.empty() && static_cast<long double>(own.back().time) - first > kLongestTime)
      throw InputError(fixes.where(own.back().line),
                       "this time is past the limit of 100 years after the first");
  }
}

/// Makes paths, and keeps count of the fixes that it could not join.
class PathMaker {
 public:
  PathMaker(const RawFixes& fixes, const MoveLimits& limits) : fixes_(&fixes), limits_(limits) {}

  /// It is empty if the device is never present.
  std::vector<Waypoint> path_through(const std::vector<Fix>& own) {
    std::vector<Waypoint> path;
    path.reserve(own.size() + 1);
    bool has_arrived = false;
    for (std::size_t i = 0; i < own.size(); ++i) {
      const bool goes_on = i + 1 < own.size() && join(own[i], own[i + 1]);
      if (has_arrived || goes_on) path.push_back({own[i].time, own[i].point, !goes_on});
      has_arrived = goes_on;
    }
    return path;
  }

  void report() const {
    if (jumps_.count() > moves_) {
      throw InputError(fixes_->where(jumps_.first_line()),
                       text("this move, like most, is faster than {:.4g} km/h; check the units of "
                            "the file, or raise contacts.max_speed",
                            limits_.max_speed * 3.6));
    }
    const std::string long_gap = text("a device's last position is more than {}s before this one",
                                      seconds_text(limits_.max_gap));
    if (moves_ == 0 && gaps_.count() > 0) {
      throw InputError(fixes_->where(gaps_.first_line()),
                       long_gap +
                           ", as with all, so no device is ever present; check the unit of "
                           "the times, or raise contacts.max_gap");
    }
    if (moves_ == 0)
      throw InputError({fixes_->source},
                       "no device has two positions in a row, so none is ever present");
    jumps_.warn(*fixes_,
                "a device jumps here faster than contacts.max_speed, and is absent on the way");
    if (10 * gaps_.count() > moves_)
      gaps_.warn(*fixes_, long_gap + ", so it is absent in between; see contacts.max_gap");
  }

 private:
  bool join(const Fix& from, const Fix& to) {
    if (!limits_.are_consecutive(from, to)) {
      if (from.stint == to.stint) gaps_.add(to.line);
      return false;
    }
    if (limits_.is_too_fast(from, to)) {
      jumps_.add(to.line);
      return false;
    }
    ++moves_;
    return true;
  }

  const RawFixes* fixes_;
  MoveLimits limits_;
  std::int64_t moves_ = 0;
  FaultyRows gaps_;
  FaultyRows jumps_;
};

Time first_appearance(const Movements& movements) {
  Time first = kNever;
  for (const std::vector<Waypoint>& path : movements) {
    if (!path.empty()) first = std::min(first, path.front().time);
  }
  return first;
}

/// Counts times from `origin`, and keeps the device silent until it appears.
void start_at(Time origin, std::vector<Waypoint>& path) {
  for (Waypoint& waypoint : path) waypoint.time -= origin;
  if (path.empty() || path.front().time > 0)
    path.insert(path.begin(), {0, path.empty() ? Point{} : path.front().point, true});
}

void warn_of_absentees(const Recording& recording, const std::string& source) {
  const auto is_absent = [](const std::vector<Waypoint>& path) { return path.empty(); };
  const auto first = std::ranges::find_if(recording.movements, is_absent);
  if (first == recording.movements.end()) return;
  log_warning(text(
      "{}: the device {} has no two positions in a row, so it is never present ({} in all)", source,
      quote(recording.names.name(static_cast<int>(first - recording.movements.begin()))),
      std::ranges::count_if(recording.movements, is_absent)));
}

}  // namespace

Schema fix_parameters() {
  return {{"max_gap", Type::kTime, kUnset,
           "For sumo and positions: a device is absent between two positions that are further "
           "apart in time than this; 10min if not given.",
           kPositive},
          {"max_speed", Type::kSpeed, kUnset,
           "For sumo and positions: a faster move is a glitch; 250km/h if not given.",
           from_to(0.001, kFastest)},
          {"coordinates", Type::kChoice, kUnset,
           "For sumo and positions: what x and y are, if the file does not tell. In degrees, x is "
           "the longitude.",
           kNoRange, one_of("metres", "degrees")}};
}

FixRules read_fix_rules(const Settings& settings) {
  FixRules rules;
  if (settings.has("max_gap")) rules.limits.max_gap = settings.time("max_gap");
  if (settings.has("max_speed")) rules.limits.max_speed = settings.number("max_speed");
  if (settings.has("coordinates")) rules.in_degrees = settings.is("coordinates", "degrees");
  return rules;
}

Recording join_fixes(RawFixes fixes, const FixRules& rules) {
  sort_by_time(fixes);
  if (!rules.in_degrees) check_coordinate_unit(fixes);
  if (rules.in_degrees.value_or(fixes.says_degrees)) degrees_to_metres(fixes);
  drop_glitches(fixes, rules.limits);

  Recording recording;
  PathMaker maker(fixes, rules.limits);
  for (const int index : sorted_indices(fixes.names)) {
    recording.names.index_of(fixes.names.name(index));
    // Each device's fixes are freed as its path is made, so the two are never whole together.
    recording.movements.push_back(maker.path_through(std::exchange(fixes.devices[index], {})));
  }
  maker.report();
  warn_of_absentees(recording, fixes.source);
  recording.origin = fixes.start.value_or(first_appearance(recording.movements));
  for (std::vector<Waypoint>& path : recording.movements) start_at(recording.origin, path);
  return recording;
}

}  // namespace starling
