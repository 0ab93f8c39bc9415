#include <algorithm>
#include "experiments/report/charts/plot_charts.h"
#include "experiments/report/figures.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

/// For each panel, its first run that has rows in a table, or null.
std::vector<const StoredRun*> first_runs_with(const Selection& selection,
                                              const std::string& table) {
  std::vector<const StoredRun*> runs(selection.panels.size());
  for (const auto& [series, setting] : selection.settings) {
    for (const StoredRun* run : setting->runs) {
      if (runs[series.panel] == nullptr && run->table(table).next()) runs[series.panel] = run;
    }
  }
  return runs;
}

Frame frame_of_runs(const Selection& selection, const std::string& title,
                    const std::vector<const StoredRun*>& runs) {
  std::vector<std::string> names;
  for (const StoredRun* run : runs) {
    for (const auto& [series, setting] : selection.settings) {
      if (std::ranges::count(setting->runs, run) > 0)
        names.push_back(text("{}, seed {}", series.name, run->cell("seed")));
    }
  }
  return {title,
          selection.panels,
          {text("This shows one run{}: {}.", runs.size() > 1 ? " in each panel" : "",
                joined(names, "; "))}};
}

/// Panels that would all look the same become one.
template <class Panel>
void merge_if_alike(Frame& frame, std::vector<Panel>& panels) {
  if (panels.size() < 2 || std::ranges::count(panels, panels.front()) < std::ssize(panels)) return;
  panels.resize(1);
  frame.panels = {""};
  frame.notes.emplace_back("The panels are all the same, so one is drawn.");
}

Figure partition_figure(const Selection& selection) {
  const std::vector<const StoredRun*> runs = first_runs_with(selection, "labels");
  std::vector<Grid> grids;
  int listed = 0;
  double devices = 0;
  for (const StoredRun* run : runs) {
    Grid& grid = grids.emplace_back();
    if (run == nullptr) continue;
    for (CsvRows rows = run->table("labels"); rows.next();) {
      const auto device = static_cast<int>(rows.number("device").value());
      grid[{device, static_cast<int>(rows.number("label").value())}] =
          rows.number("examples").value();
      listed = std::max(listed, device + 1);
    }
    devices = std::max(devices, run->number("devices").value());
  }
  const std::string title = "Who holds which labels";
  Frame frame = frame_of_runs(selection, title, runs);
  if (listed < devices)
    frame.notes.push_back(text("These are the first {} of {:.0f} devices.", listed, devices));
  merge_if_alike(frame, grids);
  return {"partition", title, heat_map(frame, {"device"}, {"label"}, "examples", grids)};
}

Figure contact_times_figure(const Selection& selection) {
  const std::vector<const StoredRun*> runs = first_runs_with(selection, "contact_times");
  std::vector<std::vector<Bin>> panels;
  std::vector<std::string> widths;
  for (const StoredRun* run : runs) {
    std::vector<Bin>& bins = panels.emplace_back();
    if (run == nullptr) continue;
    for (CsvRows rows = run->table("contact_times"); rows.next();)
      bins.push_back({rows.number("start_s").value(), rows.number("end_s").value(),
                      rows.number("contacts").value()});
    widths.push_back(text("{:.6g} s", bins.front().end - bins.front().start));
  }
  if (std::set(widths.begin(), widths.end()).size() == 1) widths.resize(1);
  const std::string title = "Contacts over time";
  Frame frame = frame_of_runs(selection, title, runs);
  frame.notes.push_back(text("A bar counts the contacts that start within {}{}.", joined(widths),
                             widths.size() > 1 ? ", panel by panel" : ""));
  merge_if_alike(frame, panels);
  return {"contacts", title,
          histogram(frame, {"virtual time", Unit::kSeconds}, {"contacts"}, panels)};
}

}  // namespace

Figures world_figures(const Selection& selection) {
  return {partition_figure(selection), contact_times_figure(selection)};
}

}  // namespace starling::reporting
