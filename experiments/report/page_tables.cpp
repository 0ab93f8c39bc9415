#include "experiments/report/page_parts.h"

#include <algorithm>
#include <cmath>
#include "experiments/report/charts/axis.h"
#include "experiments/report/charts/svg.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

constexpr std::size_t kMostDifferencesListed = 1000;
constexpr std::size_t kMostNotesOfAKind = 50;
constexpr std::size_t kMostSettingsNamed = 6;

std::string text_cell(std::string_view words) { return "<td>" + escaped(words) + "</td>"; }

/// The page sorts by `value`, which is written as JavaScript reads it. A cell without one has no
/// rank, and comes last in either order.
std::string sortable_cell(std::optional<double> value, const std::string& shown) {
  std::string order;
  if (value && std::isinf(*value)) order = *value > 0 ? "Infinity" : "-Infinity";
  if (value && std::isfinite(*value)) order = text("{}", *value);
  return text(R"(<td data-value="{}">{}</td>)", order, shown);
}

std::string value_text(double value, std::optional<Unit> unit) {
  if (!unit) return score_text(value);
  return unit == Unit::kPlain ? text("{:.0f}", value) : amount_text(value, *unit);
}

/// Without a unit it is a score.
std::string number_cell(std::optional<double> value, std::optional<Unit> unit = std::nullopt) {
  return sortable_cell(value, value ? value_text(*value, unit) : "");
}

std::string estimate_cells(const Estimate& estimate, std::optional<Unit> unit = std::nullopt) {
  const auto& [mean, low, high] = estimate;
  return number_cell(mean, unit) +
         sortable_cell(low, low ? value_text(*low, unit) + " to " + value_text(*high, unit) : "");
}

/// The target was reached between the two evaluations.
std::string cost_cell(const CostToTarget& cost, Unit unit) {
  if (!cost.at.mean || !cost.before || cost.before == cost.at.mean)
    return number_cell(cost.at.mean, unit);
  return sortable_cell(cost.at.mean, text("{} (not yet at {})", value_text(*cost.at.mean, unit),
                                          value_text(*cost.before, unit)));
}

/// Whom a note concerns, or nothing if that is none of the runs that are shown.
std::optional<std::string> subjects_of(const Note& note,
                                       const std::map<const StoredRun*, const Plotted*>& shown) {
  std::map<const Plotted*, std::size_t> counts;
  std::size_t total = 0;
  for (const StoredRun* run : note.runs) {
    if (!shown.contains(run)) continue;
    ++counts[shown.at(run)];
    ++total;
  }
  if (total == 0) return std::nullopt;
  if (total == shown.size()) return "All runs";
  if (counts.size() > kMostSettingsNamed)
    return text("{} runs of {} settings", total, counts.size());
  std::vector<std::string> names;
  for (const auto& [plotted, count] : counts) {
    const std::size_t runs = plotted->setting->runs.size();
    names.push_back(plotted->series.name + (count < runs ? text(" ({} of {})", count, runs) : ""));
  }
  return joined(names, "; ");
}

std::string html_table(const char* id, const std::vector<std::string>& headings,
                       const std::string& rows) {
  std::string head;
  for (const std::string& heading : headings)
    head += "<th><button>" + escaped(heading) + "</button></th>";
  return text(R"(<div class="scroll"><table id="{}"><thead><tr>{}</tr></thead><tbody>)"
              "\n{}</tbody></table></div>\n",
              id, head, rows);
}

}  // namespace

std::string settings_table(const Selection& selection) {
  using enum Unit;
  const bool has_remarks = std::ranges::any_of(
      selection.settings, [](const Plotted& one) { return !one.setting->remark().empty(); });
  std::string rows;
  for (const auto& [series, setting] : selection.settings) {
    rows +=
        text("<tr data-series=\"{}\">", series.index) + text_cell(series.name) +
        text_cell(text("{}/{}", setting->ok(), setting->runs.size())) +
        estimate_cells(setting->score) + number_cell(setting->steps.mean, kPlain) +
        number_cell(setting->bytes_sent.mean, kBytes) +
        number_cell(setting->bytes_wasted.mean, kBytes) +
        number_cell(setting->target ? std::optional<double>(setting->runs_reaching) : std::nullopt,
                    kPlain) +
        cost_cell(setting->time_to_target, kSeconds) + cost_cell(setting->bytes_to_target, kBytes);
    for (const auto& [column, estimate] : setting->optional) rows += number_cell(estimate.mean);
    if (has_remarks) rows += text_cell(setting->remark());
    rows += "</tr>\n";
  }
  const Comparison& first = *selection.settings.front().setting;
  const std::string reach = first.target ? text("{:g}", *first.target) : "target";
  std::vector<std::string> headings{"setting",
                                    "runs ok",
                                    first.metric,
                                    "95% interval",
                                    "steps",
                                    "sent",
                                    "wasted",
                                    "runs reaching " + reach,
                                    "time to " + reach,
                                    "bytes to " + reach};
  for (const auto& [column, estimate] : first.optional) headings.push_back(column);
  if (has_remarks) headings.emplace_back("remark");
  return html_table("settings", headings, rows);
}

std::string notes_list(const Selection& selection, const std::vector<Note>& notes) {
  std::map<const StoredRun*, const Plotted*> shown;
  for (const Plotted& plotted : selection.settings) {
    for (const StoredRun* run : plotted.setting->runs) shown[run] = &plotted;
  }
  std::string items;
  std::map<Note::Kind, std::size_t> counts;
  std::size_t left_out = 0;
  for (const Note& note : notes) {
    const std::optional<std::string> subjects = subjects_of(note, shown);
    if (!subjects) continue;
    if (++counts[note.kind] > kMostNotesOfAKind) {
      ++left_out;
      continue;
    }
    items += text("<li class=\"{0}\"><b>{0}</b> {1} <i>{2}</i></li>\n", name_of(note.kind),
                  escaped(note.words), escaped(*subjects));
  }
  if (left_out > 0) items += text("<li>notes.json has {} more.</li>\n", left_out);
  return items.empty() ? "" : text("<h2>Notes</h2>\n<ul id=\"notes\">\n{}</ul>\n", items);
}

std::string differences_table(const Selection& selection,
                              const std::vector<Difference>& differences) {
  std::map<const Comparison*, std::string> names;
  for (const auto& [series, setting] : selection.settings) names[setting] = series.name;
  std::string rows;
  std::size_t count = 0;
  for (const Difference& pair : differences) {
    if (!names.contains(pair.setting) || !names.contains(pair.versus)) continue;
    if (++count > kMostDifferencesListed) continue;
    rows += "<tr>" + text_cell(names[pair.setting]) + text_cell(names[pair.versus]) +
            number_cell(static_cast<double>(pair.seeds), Unit::kPlain) +
            estimate_cells(pair.score) + estimate_cells(pair.bytes_sent, Unit::kBytes) + "</tr>\n";
  }
  if (count == 0) return "";
  const std::string rest =
      count > kMostDifferencesListed
          ? text(" These are the first {} of {} pairs; differences.csv has all.",
                 kMostDifferencesListed, count)
          : "";
  return text(
      "<h2>Differences</h2>\n<p class=\"note\">The first setting minus the second, over the seeds "
      "that both have. A setting with a run that diverged or failed has no difference. The "
      "intervals are not corrected for the number of pairs.{}</p>\n{}",
      rest,
      html_table(
          "pairs",
          {"setting", "minus", "seeds", selection.metric(), "95% interval", "sent", "95% interval"},
          rows));
}

std::string runs_table(const Selection& selection, const std::vector<std::string>& swept_keys) {
  const std::string& metric = selection.metric();
  std::vector<std::string> headings{"run"};
  headings.insert(headings.end(), swept_keys.begin(), swept_keys.end());
  headings.insert(headings.end(), {"status", metric, "best", "loss", "steps", "sent", "error"});
  std::string rows;
  for (const Plotted& plotted : selection.settings) {
    for (const StoredRun* run : plotted.setting->runs) {
      rows += "<tr>" + text_cell(run->id);
      for (const std::string& value : run->swept_values) rows += text_cell(value);
      rows += text_cell(run->cell("status")) + number_cell(run->number(metric)) +
              number_cell(run->number("best_" + metric)) + number_cell(run->number("loss")) +
              number_cell(run->number("steps"), Unit::kPlain) +
              number_cell(run->number("bytes_sent"), Unit::kBytes) + text_cell(run->cell("error")) +
              "</tr>\n";
    }
  }
  return html_table("runs", headings, rows);
}

}  // namespace starling::reporting
