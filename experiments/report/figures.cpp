#include "experiments/report/figures.h"

#include <algorithm>
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

/// The names of the shown settings that are not drawn. A strategy that has none drawn is named
/// once.
std::vector<std::string> names_of_absent(const Selection& selection,
                                         const std::set<std::size_t>& drawn) {
  std::map<std::string, std::size_t> counts;
  std::set<std::string> present;
  for (const auto& [series, setting] : selection.settings) {
    ++counts[series.strategy];
    if (drawn.contains(series.index)) present.insert(series.strategy);
  }
  std::vector<std::string> names;
  for (const auto& [series, setting] : selection.settings) {
    if (!series.shown || drawn.contains(series.index)) continue;
    const bool is_whole = counts[series.strategy] > 1 && !present.contains(series.strategy);
    const std::string name = is_whole ? "every setting of " + series.strategy : series.name;
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

}  // namespace

std::string heading_of(std::string metric) {
  if (metric.size() <= 3) std::ranges::transform(metric, metric.begin(), ::toupper);
  std::ranges::replace(metric, '_', ' ');
  metric.front() = static_cast<char>(std::toupper(metric.front()));
  return metric;
}

Axis score_axis(const Selection& selection, const std::string& metric) {
  const Limits limits = limits_of(metric, *selection.settings.front().setting->runs.front());
  return {.title = metric, .limits = limits, .logarithmic = limits.least >= 0 && limits.most > 1};
}

std::optional<std::string> personal_metric(const Selection& selection) {
  const bool has_accuracy = std::ranges::any_of(selection.settings, [](const Plotted& one) {
    return one.setting->runs.front()->number("personal_accuracy") || one.setting->accuracy.mean;
  });
  const std::string metric = has_accuracy ? "personal_accuracy" : "personal_loss";
  return metric == selection.metric() ? std::nullopt : std::optional(metric);
}

Frame frame_for(const Selection& selection, const std::string& title,
                const std::set<std::size_t>& drawn, std::string_view lacking) {
  Frame frame{title, selection.panels};
  for (const std::string& note :
       {selection.only_note, selection.missing_note, selection.crowding_note}) {
    if (!note.empty()) frame.notes.push_back(note);
  }
  std::set<std::size_t> explained = drawn;
  std::vector<std::string> troubled;
  std::vector<std::string> cut_short;
  for (const auto& [series, setting] : selection.settings) {
    const std::size_t runs = setting->runs.size();
    if (setting->averaged.empty()) {
      if (series.shown)
        troubled.push_back(text("{} ({} of {})", series.name, runs - setting->ok(), runs));
      explained.insert(series.index);
    } else if (setting->ended_early > 0 && series.shown) {
      cut_short.push_back(text("{} ({} of {})", series.name, setting->ended_early, runs));
    }
  }
  if (!troubled.empty())
    frame.notes.push_back(
        text("Left out because runs diverged or failed: {}.", joined(troubled, "; ")));
  if (!cut_short.empty())
    frame.notes.push_back(text("Runs ended before their stop: {}.", joined(cut_short, "; ")));
  if (const std::vector<std::string> absent = names_of_absent(selection, explained);
      !absent.empty())
    frame.notes.push_back(text("Left out for lack of {}: {}.", lacking, joined(absent, "; ")));
  return frame;
}

}  // namespace starling::reporting
