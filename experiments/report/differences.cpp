#include <algorithm>
#include <cmath>
#include <set>

#include "experiments/report/charts/row_charts.h"
#include "experiments/report/figures.h"
#include "experiments/report/page_parts.h"
#include "experiments/results/tables/study_tables.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

/// With more strategies than this, all pairs would be too many to read or to store.
constexpr std::size_t kMostStrategiesInAllPairs = 20;

using SameStrategy = std::vector<const Comparison*>;

Difference difference_of(const Comparison& setting, const Comparison& versus) {
  std::map<std::string, const StoredRun*> unpaired;
  for (const StoredRun* run : versus.averaged) unpaired.emplace(run->cell("seed"), run);
  std::vector<std::pair<const StoredRun*, const StoredRun*>> pairs;
  for (const StoredRun* run : setting.averaged) {
    if (const auto other = unpaired.extract(run->cell("seed")))
      pairs.emplace_back(run, other.mapped());
  }
  const auto of = [&](const std::string& column, Limits limits) {
    std::vector<double> samples;
    for (const auto& [run, other] : pairs) {
      if (!run->number(column) || !other->number(column)) return Estimate();
      samples.push_back(*run->number(column) - *other->number(column));
    }
    return estimate(samples, limits);
  };
  const Limits limits{setting.limits.least - versus.limits.most,
                      setting.limits.most - versus.limits.least};
  return {&setting, &versus, pairs.size(), of(setting.metric, limits), of("bytes_sent", {})};
}

/// A strategy with other parameters counts as another strategy.
std::vector<SameStrategy> by_strategy(const std::vector<std::string>& keys,
                                      const std::vector<Comparison>& comparisons) {
  std::vector<SameStrategy> groups;
  std::map<std::vector<std::string>, std::size_t> place_of;
  for (const Comparison& setting : comparisons) {
    std::vector<std::string> identity{setting.strategy};
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (std::ranges::count(split(keys[i], '.'), "strategy") > 0)
        identity.push_back(setting.values[i]);
    }
    const auto [place, is_new] = place_of.emplace(identity, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&setting);
  }
  return groups;
}

/// A key of which two strategies share no value goes with the strategy, as a tuned rate does.
std::vector<std::size_t> keys_to_match(const SameStrategy& one, const SameStrategy& other) {
  std::vector<std::size_t> keys;
  for (std::size_t key = 0; key < one.front()->values.size(); ++key) {
    std::set<std::string_view> values;
    for (const Comparison* setting : one) values.insert(setting->values[key]);
    const auto is_shared = [&](const Comparison* each) {
      return values.contains(each->values[key]);
    };
    if (std::ranges::any_of(other, is_shared)) keys.push_back(key);
  }
  return keys;
}

void add_matches(const SameStrategy& later, const SameStrategy& earlier,
                 std::vector<Difference>& differences) {
  const std::vector<std::size_t> keys = keys_to_match(later, earlier);
  const auto values_of = [&](const Comparison& setting) {
    std::vector<std::string> values;
    for (const std::size_t key : keys) values.push_back(setting.values[key]);
    return values;
  };
  std::map<std::vector<std::string>, SameStrategy> matching;
  for (const Comparison* versus : earlier) matching[values_of(*versus)].push_back(versus);
  for (const Comparison* setting : later) {
    for (const Comparison* versus : matching[values_of(*setting)])
      differences.push_back(difference_of(*setting, *versus));
  }
}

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

std::vector<Difference> paired_differences(std::vector<std::string> swept_keys,
                                           const std::vector<Comparison>& comparisons) {
  std::erase(swept_keys, "seed");
  const std::vector<SameStrategy> groups = by_strategy(swept_keys, comparisons);
  std::vector<Difference> differences;
  if (groups.size() == 1) {
    auto reference = std::ranges::find_if(
        comparisons, [](const Comparison& setting) { return !setting.averaged.empty(); });
    if (reference == comparisons.end()) reference = comparisons.begin();
    for (const Comparison& setting : comparisons) {
      if (&setting != &*reference) differences.push_back(difference_of(setting, *reference));
    }
  }
  const std::size_t references = groups.size() > kMostStrategiesInAllPairs ? 1 : groups.size();
  for (std::size_t earlier = 0; earlier < references; ++earlier) {
    for (std::size_t later = earlier + 1; later < groups.size(); ++later)
      add_matches(groups[later], groups[earlier], differences);
  }
  return differences;
}

void write_differences(OutputFolder& folder, const std::vector<std::string>& swept_keys,
                       const std::vector<Difference>& differences) {
  if (differences.empty()) return folder.remove_if_own(kDifferencesFile);
  std::vector<NamedCells> rows;
  for (const Difference& difference : differences) {
    NamedCells pair = setting_cells(swept_keys, *difference.setting);
    for (const auto& [column, cell] : setting_cells(swept_keys, *difference.versus))
      pair.emplace_back("versus_" + column, cell);
    const auto add = [&](const std::string& metric, const Estimate& estimate) {
      NamedCells& row = rows.emplace_back(pair);
      row.insert(row.end(), {{"metric", metric},
                             {"seeds", difference.seeds},
                             {"difference_mean", estimate.mean},
                             {"difference_low", estimate.low},
                             {"difference_high", estimate.high}});
    };
    add(difference.setting->metric, difference.score);
    add("bytes_sent", difference.bytes_sent);
  }
  write_table(folder.claim(kDifferencesFile), rows);
}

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
