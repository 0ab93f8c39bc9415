#include "experiments/report/selection.h"

#include <algorithm>
#include <cmath>
#include "experiments/report/page_parts.h"
#include "models/scoring/task_metrics.h"
#include "sim/base/errors.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

constexpr std::size_t kMostInAPanel = 48;
constexpr std::size_t kMostPanels = 48;

/// A key that `--only` or `--facet` names.
class SettingKey {
 public:
  SettingKey(const char* flag, const std::string& name, std::vector<std::string> keys)
      : name_(name) {
    if (const auto found = std::ranges::find(keys, name); found != keys.end())
      place_ = found - keys.begin();
    if (place_ || name == "strategy") return;
    if (name == "seed")
      throw InputError({flag}, "the report takes means over seeds, so it cannot go by seed");
    if (std::ranges::count(keys, "strategy") == 0) keys.insert(keys.begin(), "strategy");
    throw InputError(
        {flag}, text("this study does not sweep {}; choose from {}", quote(name), joined(keys)));
  }

  /// A strategy goes by its name, whatever its parameters.
  std::string value_in(const Comparison& setting) const {
    if (name_ == "strategy") return setting.strategy;
    return setting.values[*place_].empty() ? "null" : setting.values[*place_];
  }

  bool matches(const Comparison& setting, const std::string& wanted) const {
    const std::string value = value_in(setting);
    if (parse_number(value) && parse_number(wanted))
      return parse_number(value) == parse_number(wanted);
    const bool names_strategy = name_.ends_with("strategy") || name_.ends_with("strategy.name");
    if (names_strategy && !value.starts_with('{') && slug(value) == slug(wanted)) return true;
    if (value == "true" || value == "false") return value == lower_case(wanted);
    return unspaced(value) == unspaced(wanted) ||
           (place_ && unspaced(setting.values[*place_]) == unspaced(wanted));
  }

  /// Each once, in the sweep's order.
  std::vector<std::string> values_in(const std::vector<Plotted>& settings) const {
    std::vector<std::string> values;
    std::set<std::string> seen;
    for (const Plotted& one : settings) {
      if (seen.insert(value_in(*one.setting)).second) values.push_back(value_in(*one.setting));
    }
    return values;
  }

 private:
  /// A map or a list may be typed with other spaces and quotes than it is stored with.
  static std::string unspaced(std::string value) {
    std::erase_if(value,
                  [](char letter) { return letter == ' ' || letter == '"' || letter == '\''; });
    return value;
  }

  std::string name_;
  std::optional<std::size_t> place_;
};

std::vector<Plotted> matching(const std::vector<Plotted>& all, const std::vector<std::string>& keys,
                              const std::vector<std::string>& only) {
  std::map<std::string, std::vector<std::string>> wanted;
  for (const std::string& condition : only) {
    const std::size_t sign = condition.find('=');
    if (sign == std::string::npos)
      throw InputError({"--only"},
                       quote(condition) + " must be KEY=VALUE, such as strategy=gossip");
    wanted[condition.substr(0, sign)].push_back(condition.substr(sign + 1));
  }
  std::vector<Plotted> chosen = all;
  for (const auto& [name, values] : wanted) {
    const SettingKey key("--only", name, keys);
    std::set<const Comparison*> kept;
    for (const std::string& value : values) {
      bool is_found = false;
      for (const Plotted& one : all) {
        if (!key.matches(*one.setting, value)) continue;
        kept.insert(one.setting);
        is_found = true;
      }
      if (!is_found)
        throw InputError({"--only"}, text("no finished run has {} as its {}; choose from {}",
                                          quote(value), name, joined(key.values_in(all))));
    }
    std::erase_if(chosen, [&](const Plotted& one) { return !kept.contains(one.setting); });
  }
  if (chosen.empty()) throw InputError({"--only"}, "no setting has all of " + joined(only));
  return chosen;
}

void split_into_panels(Selection& selection, const std::string& facet,
                       const std::vector<std::string>& keys) {
  const SettingKey key("--facet", facet, keys);
  const std::vector<std::string> values = key.values_in(selection.settings);
  if (values.size() > kMostPanels)
    throw InputError(
        {"--facet"},
        text("{} has {} values, and a figure has room for {} panels; choose some with --only",
             facet, values.size(), kMostPanels));
  selection.panels.clear();
  for (const std::string& value : values)
    selection.panels.push_back(facet == "strategy" ? value : text("{} = {}", facet, value));
  for (auto& [series, setting] : selection.settings)
    series.panel = std::ranges::find(values, key.value_in(*setting)) - values.begin();
}

void thin_out(Selection& selection) {
  std::vector<Plotted*> ranked;
  bool has_scores = false;
  for (Plotted& one : selection.settings) {
    ranked.push_back(&one);
    has_scores = has_scores || one.setting->score.mean;
  }
  std::ranges::stable_sort(ranked, std::greater(), [](const Plotted* one) -> std::optional<double> {
    const std::optional<double> mean = one->setting->score.mean;
    if (!mean || std::isnan(*mean)) return std::nullopt;
    return is_better_higher(one->setting->metric) ? *mean : -*mean;
  });
  std::vector<std::size_t> counts(selection.panels.size());
  std::size_t hidden = 0;
  for (Plotted* one : ranked) {
    one->series.shown = ++counts[one->series.panel] <= kMostInAPanel;
    hidden += one->series.shown ? 0 : 1;
  }
  if (hidden == 0) return;
  selection.crowding_note =
      text("Left out for lack of room: {} of the {} settings, which are all but the {}{}.", hidden,
           ranked.size(),
           has_scores ? text("{} with the best final {}", kMostInAPanel, selection.metric())
                      : text("first {} of the sweep", kMostInAPanel),
           counts.size() > 1 ? " in each panel" : "");
}

}  // namespace

Selection select_settings(const StoredStudy& study, const std::vector<Comparison>& comparisons,
                          const std::vector<std::string>& only,
                          const std::optional<std::string>& facet) {
  std::vector<std::string> swept_keys = study.index.swept_keys;
  std::erase(swept_keys, "seed");
  std::vector<Plotted> all;
  for (const Series& series : named_series(swept_keys, comparisons, facet))
    all.push_back({series, &comparisons[series.index]});
  Selection selection{matching(all, swept_keys, only), {""}};
  if (selection.settings.size() < all.size())
    selection.only_note =
        text("Only the settings with {} are shown; the other {} of {} are left out.", joined(only),
             all.size() - selection.settings.size(), all.size());
  if (study.runs.size() < study.index.runs.size())
    selection.missing_note = text("{} more runs of the sweep are not here.",
                                  study.index.runs.size() - study.runs.size());
  if (facet) split_into_panels(selection, *facet, swept_keys);
  thin_out(selection);
  return selection;
}

}  // namespace starling::reporting
