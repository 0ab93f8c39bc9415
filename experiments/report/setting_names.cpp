#include "experiments/report/page_parts.h"

#include <algorithm>
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

/// A key that only goes along with the strategy would make every name long.
bool tells_settings_apart(std::size_t key, const std::vector<Comparison>& comparisons) {
  std::map<std::string, std::string> first_value;
  return std::ranges::any_of(comparisons, [&](const Comparison& setting) {
    return first_value.emplace(setting.strategy, setting.values[key]).first->second !=
           setting.values[key];
  });
}

/// The last part of a dotted key, unless another key ends the same.
std::string short_key(const std::string& key, const std::vector<std::string>& keys) {
  const auto last_part = [](const std::string& whole) {
    return whole.substr(whole.rfind('.') + 1);
  };
  return std::ranges::count(keys, last_part(key), last_part) > 1 ? key : last_part(key);
}

std::string with_strategy(const std::string& strategy, std::vector<std::string> words) {
  const auto names_it = [&](const std::string& word) {
    return word.starts_with('{') && word.find(strategy) != std::string::npos;
  };
  if (std::ranges::none_of(words, names_it)) words.insert(words.begin(), strategy);
  return joined(words);
}

/// The strategy decides the colour, and the rest of the setting decides the dashes and the marker.
/// If there is one strategy, colours are of more use for the rest.
void give_styles(std::vector<Series>& all) {
  std::set<std::string> strategies;
  std::map<std::string, std::size_t> variants;
  for (const Series& series : all) {
    strategies.insert(series.strategy);
    variants[series.variant] = 0;
  }
  std::set<std::string> variant_names;
  for (auto& [name, number] : variants) {
    number = variant_names.size();
    variant_names.insert(name);
  }
  const bool by_variant = strategies.size() == 1 && variants.size() > 1;
  const std::map<std::string, std::size_t> slots =
      slots_by_name(by_variant ? variant_names : strategies);
  for (Series& series : all) {
    const std::size_t slot = slots.at(by_variant ? series.variant : series.strategy);
    const std::size_t repeats = slot / kColourCount;
    const std::size_t line = variants.at(series.variant) + (repeats * variants.size());
    series.style = by_variant || variants.size() == 1 ? Style{colour_at(slot), repeats, slot}
                                                      : Style{colour_at(slot), line, line};
  }
}

}  // namespace

std::vector<Series> named_series(const std::vector<std::string>& keys,
                                 const std::vector<Comparison>& comparisons,
                                 const std::optional<std::string>& facet) {
  std::vector<std::size_t> telling;
  for (std::size_t key = 0; key < keys.size(); ++key) {
    if (tells_settings_apart(key, comparisons)) telling.push_back(key);
  }
  std::vector<Series> all;
  for (const Comparison& setting : comparisons) {
    std::vector<std::string> words;
    std::vector<std::string> within_panel;
    for (const std::size_t key : telling) {
      const std::string& value = setting.values[key];
      const bool is_strategy = keys[key] == "strategy";
      if (value.empty() || (is_strategy && value == setting.strategy)) continue;
      words.push_back(is_strategy ? value : short_key(keys[key], keys) + " " + value);
      if (is_strategy || keys[key] != facet) within_panel.push_back(words.back());
    }
    all.push_back({.name = with_strategy(setting.strategy, words),
                   .label = with_strategy(setting.strategy, within_panel),
                   .strategy = setting.strategy,
                   .variant = joined(within_panel),
                   .index = all.size()});
  }
  give_styles(all);
  return all;
}

}  // namespace starling::reporting
