#include <algorithm>
#include <functional>
#include "experiments/report/charts/row_charts.h"
#include "experiments/report/figures.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

using Parts = std::map<std::string, double>;

/// A figure of bars, and how one run adds to it.
struct Breakdown {
  const char* file;
  const char* title;
  Axis axis;
  /// Nothing if the run does not record it, which is not the same as having spent nothing.
  std::function<std::optional<Parts>(const StoredRun&)> parts_of;
  const char* lacking = "";
  /// Parts that begin with these words come first, in this order.
  std::vector<std::string> order;
  std::vector<std::string> notes{"Means over seeds."};
  BarLayout layout = BarLayout::kEndToEnd;
  bool is_ranked = false;  ///< The parts are amounts of one thing, and get shades of one scale.
};

std::vector<BarPart> parts_in(const std::vector<Bar>& bars, const Breakdown& breakdown) {
  std::set<std::string> names;
  for (const Bar& bar : bars) {
    for (const auto& [name, amount] : bar.parts) names.insert(name);
  }
  std::vector<BarPart> parts;
  for (const auto& [name, colour] : colours_by_name(names)) {
    const double rank = static_cast<double>(parts.size() + 1) / static_cast<double>(names.size());
    parts.push_back({name, breakdown.is_ranked ? shade_at(rank) : colour});
  }
  std::ranges::stable_sort(parts, {}, [&](const BarPart& part) {
    return std::ranges::find_if(
        breakdown.order, [&](const std::string& start) { return part.name.starts_with(start); });
  });
  return parts;
}

Figure bar_figure(const Selection& selection, const Breakdown& breakdown) {
  std::vector<Bar> bars;
  for (const auto& [series, setting] : selection.settings) {
    if (!series.shown) continue;
    Bar bar{series};
    std::size_t recorded = 0;
    for (const StoredRun* run : setting->averaged) {
      const std::optional<Parts> parts = breakdown.parts_of(*run);
      if (!parts) break;
      ++recorded;
      for (const auto& [name, amount] : *parts)
        bar.parts[name] += amount / static_cast<double>(setting->averaged.size());
    }
    if (!bar.parts.empty() && recorded == setting->averaged.size()) bars.push_back(std::move(bar));
  }
  Frame frame = frame_for(selection, breakdown.title, indexes_in(bars), breakdown.lacking);
  frame.notes.insert(frame.notes.end(), breakdown.notes.begin(), breakdown.notes.end());
  return {breakdown.file, breakdown.title,
          bar_chart(frame, breakdown.axis, bars, parts_in(bars, breakdown), breakdown.layout)};
}

std::string with_reason(std::string_view outcome, std::string_view reason) {
  return reason.empty() ? std::string(outcome) : text("{}: {}", outcome, reason);
}

/// Adds up the rows of choices.csv by the part that `name_of` gives them, if it gives any.
Parts choices_of(const StoredRun& run, const std::function<std::string(const CsvRows&)>& name_of) {
  Parts parts;
  for (CsvRows rows = run.table("choices"); rows.next();) {
    if (const std::string name = name_of(rows); !name.empty())
      parts[name] += rows.number("count").value();
  }
  return parts;
}

Parts outcomes_of(const StoredRun& run) {
  Parts parts;
  for (CsvRows rows = run.table("outcomes"); rows.next();)
    parts[with_reason(rows.cell("outcome"), rows.cell("reason"))] += rows.number("sides").value();
  return parts;
}

/// A run that an earlier release stored has only what its strategies noted.
Parts noted_outcomes_of(const StoredRun& run) {
  return choices_of(run, [](const CsvRows& row) {
    const std::string_view event = row.cell("event");
    return event == "used" || event == "declined" ? with_reason(event, row.cell("reason")) : "";
  });
}

Figure outcomes_figure(const Selection& selection) {
  Breakdown breakdown{.file = "declined",
                      .title = "Where contacts went",
                      .axis = {"contacts, counted on each side"},
                      .lacking = "contacts between devices",
                      .order = {"used", "served", "cut", "lost", "declined"}};
  std::set<const StoredRun*> older;
  for (const auto& [series, setting] : selection.settings) {
    for (const StoredRun* run : setting->averaged) {
      if (series.shown && run->table("outcomes").header().empty() &&
          !noted_outcomes_of(*run).empty())
        older.insert(run);
    }
  }
  breakdown.parts_of = [&](const StoredRun& run) {
    return older.contains(&run) ? noted_outcomes_of(run) : outcomes_of(run);
  };
  if (!older.empty())
    breakdown.notes.push_back(
        text("{} runs have no outcomes.csv, so they count only what their strategies noted in "
             "choices.csv.",
             older.size()));
  return bar_figure(selection, breakdown);
}

/// In percent of the run's virtual time, as a mean over devices.
std::optional<Parts> time_of(const StoredRun& run) {
  Parts parts;
  double device_seconds = 0;
  const double duration = run.number("time_s").value();
  for (CsvRows rows = run.table("activity"); rows.next(); device_seconds += duration) {
    for (const char* name : {"computing", "sending", "offline"})
      parts[name] += rows.number(text("{}_s", name)).value();
  }
  if (device_seconds == 0) return std::nullopt;
  for (auto& [name, seconds] : parts) seconds *= 100 / device_seconds;
  return parts;
}

std::optional<Parts> energy_of(const StoredRun& run) {
  if (!run.number("compute_j")) return std::nullopt;
  return Parts{{"computing", *run.number("compute_j")}, {"radio", run.number("radio_j").value()}};
}

Parts bytes_of(const StoredRun& run) {
  const double payload = run.number("payload_bytes").value();
  return {{"delivered parameters", payload},
          {"headers, greetings and data", run.number("bytes_delivered").value() - payload},
          {"lost or cut", run.number("bytes_wasted").value()}};
}

Parts tiers_of(const StoredRun& run) {
  const double backhaul = run.number("backhaul_bytes").value_or(0);
  return {{"between servers", backhaul},
          {"to and from devices", run.number("bytes_sent").value() - backhaul}};
}

Parts sizes_of(const StoredRun& run) {
  return choices_of(run, [](const CsvRows& row) {
    return row.cell("event") == "sent" ? text("size {:>2}", row.cell("size")) : "";
  });
}

Parts bits_of(const StoredRun& run) {
  return choices_of(run, [](const CsvRows& row) {
    return row.cell("event") == "sent"
               ? text("{:>2} and {:>2}", row.cell("bits"), row.cell("reply_bits"))
               : "";
  });
}

}  // namespace

Figures cost_figures(const Selection& selection) {
  const Axis bytes{"bytes sent", Unit::kBytes};
  const bool has_tiers = std::ranges::any_of(selection.settings, [](const Plotted& one) {
    return one.setting->runs.front()->number("backhaul_bytes").has_value();
  });
  return {outcomes_figure(selection),
          bar_figure(selection,
                     {.file = "time",
                      .title = "Where time went",
                      .axis = {.title = "share of the run's virtual time (%)", .limits = {0, 100}},
                      .parts_of = time_of,
                      .lacking = "virtual time or a record of it",
                      .order = {"computing", "sending"},
                      .notes = {"Means over devices and seeds. A device can compute while it "
                                "sends, so the bars do not add up."},
                      .layout = BarLayout::kSideBySide}),
          bar_figure(selection, {"energy",
                                 "Where energy went",
                                 {"energy spent by all devices", Unit::kJoules},
                                 energy_of,
                                 "a record of energy"}),
          bar_figure(selection, {"bytes", "Where the bytes went", bytes, bytes_of}),
          has_tiers ? bar_figure(selection, {"tiers", "Traffic by tier", bytes, tiers_of})
                    : Figure{"tiers"},
          bar_figure(selection, {.file = "sizes",
                                 .title = "Sizes sent",
                                 .axis = {"requests"},
                                 .parts_of = sizes_of,
                                 .lacking = "requests",
                                 .is_ranked = true}),
          bar_figure(selection, {.file = "bits",
                                 .title = "Bits of the model and the gradient",
                                 .axis = {"requests"},
                                 .parts_of = bits_of,
                                 .lacking = "requests",
                                 .notes = {"Means over seeds. A key gives the bits of each number "
                                           "in the model and in the gradient."},
                                 .is_ranked = true})};
}

}  // namespace starling::reporting
