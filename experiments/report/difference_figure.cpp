#include <algorithm>
#include <cmath>
#include "experiments/report/charts/row_charts.h"
#include "experiments/report/figures.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

/// With more pairs than this, only those against one strategy are drawn.
constexpr std::size_t kMostPairs = 30;

Series series_of_pair(const Series& one, const Series& versus) {
  Series pair = one;
  pair.name = text("{} − {}", one.name, versus.name);
  if (one.panel != versus.panel) {
    pair.label = pair.name;
  } else if (one.variant == versus.variant && !one.variant.empty()) {
    pair.label = text("{} − {} ({})", one.strategy, versus.strategy, one.variant);
  } else {
    pair.label = text("{} − {}", one.label, versus.label);
  }
  return pair;
}

}  // namespace

Figure difference_figure(const Selection& selection, const std::vector<Difference>& differences) {
  std::map<const Comparison*, const Series*> series_of;
  for (const auto& [series, setting] : selection.settings) {
    if (series.shown) series_of[setting] = &series;
  }
  std::vector<Difference> pairs = differences;
  std::erase_if(pairs, [&](const Difference& pair) {
    return !series_of.contains(pair.setting) || !series_of.contains(pair.versus) ||
           !pair.score.mean ||
           !std::isfinite(pair.score.high.value_or(*pair.score.mean) - pair.score.low.value_or(0));
  });
  std::vector<std::string> notes{
      "Each mark is the mean of the differences between runs of the same seed, and its line is "
      "their 95% interval, which needs two seeds."};
  if (pairs.size() > kMostPairs) {
    const Difference first = pairs.front();
    const auto is_reference = [&](const Difference& pair) {
      return pair.versus->strategy == first.versus->strategy;
    };
    // Settings of one strategy have no other strategy to be measured against.
    const bool is_one_strategy = std::ranges::all_of(pairs, [&](const Difference& pair) {
      return pair.setting->strategy == first.versus->strategy;
    });
    const std::size_t dropped = std::erase_if(pairs, [&](const Difference& pair) {
      return is_one_strategy ? pair.versus != first.versus : !is_reference(pair);
    });
    if (dropped > 0)
      notes.push_back(text("Only the pairs against {} are drawn; differences.csv has the other {}.",
                           is_one_strategy ? series_of[first.versus]->name : first.versus->strategy,
                           dropped));
  }
  std::vector<Interval> intervals;
  std::set<std::size_t> drawn;
  for (const Difference& pair : pairs) {
    const Series& one = *series_of[pair.setting];
    const Series& versus = *series_of[pair.versus];
    intervals.push_back({series_of_pair(one, versus), pair.score});
    drawn.insert({one.index, versus.index});
  }
  const std::string title = "Differences, paired by seed";
  Frame frame = frame_for(selection, title, drawn, "a finite difference among these pairs");
  frame.notes.insert(frame.notes.end(), notes.begin(), notes.end());
  const Limits limits = selection.settings.front().setting->limits;
  const Axis x{.title = "difference in final " + selection.metric(),
               .limits = {limits.least - limits.most, limits.most - limits.least}};
  return {"differences", title, interval_chart(frame, x, intervals)};
}

}  // namespace starling::reporting
