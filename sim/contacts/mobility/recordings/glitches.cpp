#include "sim/contacts/mobility/recordings/recording.h"

#include <algorithm>
#include <cmath>

#include "sim/contacts/mobility/crossings.h"

namespace starling {
namespace {

double metres_apart(const Fix& one, const Fix& other) {
  const Point gap = crossings::difference(one.point, other.point);
  return std::sqrt(crossings::dot(gap, gap));
}

/// Of several fixes at one time, the one nearest to the fix before them stays.
void drop_duplicates(std::vector<Fix>& own, FaultyRows& conflicts) {
  auto kept = own.begin();
  for (auto first = own.begin(); first != own.end();) {
    const auto last =
        std::find_if(first, own.end(), [&](const Fix& fix) { return fix.time != first->time; });
    const auto following = last == own.end() ? first : last;
    const Fix& neighbour = kept == own.begin() ? *following : *std::prev(kept);
    const Fix best = *std::ranges::min_element(
        first, last, {}, [&](const Fix& fix) { return metres_apart(fix, neighbour); });
    for (; first != last; ++first) {
      if (metres_apart(*first, best) > 0) conflicts.add(first->line);
    }
    *kept++ = best;
  }
  own.erase(kept, own.end());
}

bool can_move(const MoveLimits& limits, const Fix& from, const Fix& to) {
  return limits.are_consecutive(from, to) && !limits.is_too_fast(from, to);
}

/// A spike lies far from both of its neighbours, and too far from one of them.
void drop_spikes(std::vector<Fix>& own, const MoveLimits& limits, FaultyRows& dropped) {
  const auto is_spike = [&](const Fix& before, const Fix& fix, const Fix& after) {
    return (limits.is_too_fast(before, fix) || limits.is_too_fast(fix, after)) &&
           before.stint == after.stint && !limits.is_too_fast(before, after) &&
           metres_apart(before, after) <
               std::min(metres_apart(before, fix), metres_apart(fix, after));
  };
  std::size_t kept = 0;
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (kept > 0 && i + 1 < own.size() && is_spike(own[kept - 1], own[i], own[i + 1])) {
      dropped.add(own[i].line);
    } else {
      own[kept++] = own[i];
    }
  }
  own.resize(kept);
}

/// An excursion is a run of fixes with a jump out and a jump back. It is no longer than the run
/// before it, or that one might be the glitch.
void drop_excursions(std::vector<Fix>& own, const MoveLimits& limits, FaultyRows& dropped) {
  std::size_t kept = 0;
  std::size_t run = 0;
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (kept > 0 && limits.is_too_fast(own[kept - 1], own[i])) {
      std::size_t back = i + 1;
      while (back < own.size() && back - i <= run && can_move(limits, own[back - 1], own[back]))
        ++back;
      if (back < own.size() && back - i <= run && limits.is_too_fast(own[back - 1], own[back]) &&
          !limits.is_too_fast(own[kept - 1], own[back])) {
        for (; i < back; ++i) dropped.add(own[i].line);
      } else {
        run = 0;
      }
    }
    own[kept++] = own[i];
    ++run;
  }
  own.resize(kept);
}

}  // namespace

bool MoveLimits::are_consecutive(const Fix& from, const Fix& to) const {
  return from.stint == to.stint && to.time - from.time <= max_gap;
}

bool MoveLimits::is_too_fast(const Fix& from, const Fix& to) const {
  // A receiver's noise, or a change of lane, takes no time.
  constexpr double kNoiseMetres = 10;
  return are_consecutive(from, to) &&
         metres_apart(from, to) > kNoiseMetres + (max_speed * to_seconds(to.time - from.time));
}

void drop_glitches(RawFixes& fixes, const MoveLimits& limits) {
  FaultyRows conflicts;
  FaultyRows unreachable;
  for (std::vector<Fix>& own : fixes.devices) {
    drop_duplicates(own, conflicts);
    drop_spikes(own, limits, unreachable);
    drop_excursions(own, limits, unreachable);
  }
  conflicts.warn(fixes, "skipped a position of a device that has another at the same time");
  unreachable.warn(fixes,
                   "skipped a position that its device cannot reach within contacts.max_speed");
}

}  // namespace starling
