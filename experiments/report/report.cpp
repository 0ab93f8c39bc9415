#include "experiments/report/report.h"

#include <algorithm>
#include <array>
#include "experiments/report/charts/svg.h"
#include "experiments/report/figures.h"
#include "experiments/report/page_parts.h"
#include "experiments/version.h"
#include "experiments/views/replay.h"
#include "report_assets.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

constexpr std::array kFigureNames{"accuracy-time",
                                  "accuracy-bytes",
                                  "accuracy-energy",
                                  "accuracy-epsilon",
                                  "frontier",
                                  "personal",
                                  "test-set",
                                  "worst-tenth",
                                  "differences",
                                  "declined",
                                  "time",
                                  "energy",
                                  "bytes",
                                  "tiers",
                                  "sizes",
                                  "bits",
                                  "devices",
                                  "personal-devices",
                                  "devices-power",
                                  "devices-contacts",
                                  "partition",
                                  "contacts"};

std::string figure_path(const std::string& name) {
  // The names are checked against the user's files before the runs, so none may be left out.
  if (std::ranges::count(kFigureNames, name) == 0)
    throw std::logic_error(text("the figure {} is not listed in kFigureNames", name));
  return "figures/" + name + ".svg";
}

std::string status_line(const Selection& selection) {
  std::size_t runs = 0;
  std::size_t ok = 0;
  for (const Plotted& plotted : selection.settings) {
    runs += plotted.setting->runs.size();
    ok += plotted.setting->ok();
  }
  std::string line = text("<p class=\"note\">{} runs of {} settings. Starling {}.", runs,
                          selection.settings.size(), starling_version());
  if (!selection.only_note.empty()) line += " " + escaped(selection.only_note);
  const auto warn = [&](const std::string& words) {
    line += text(" <strong class=\"problem\">{}</strong>", words);
  };
  if (!selection.missing_note.empty()) warn(selection.missing_note);
  if (ok < runs)
    warn(text("{} diverged or failed, so their settings have no means, differences or lines.",
              runs - ok));
  return line + "</p>\n";
}

std::string switches(const Selection& selection) {
  std::string labels;
  for (const auto& [series, setting] : selection.settings) {
    labels += text(
        R"(<label data-series="{0}"><input type="checkbox" autocomplete="off" value="{0}"{1}><svg width="30" height="12">{2}</svg>{3}</label>)"
        "\n",
        series.index, series.shown ? " checked" : "", line_sample(0, 6, series.style),
        escaped(series.name));
  }
  return "<div id=\"switches\">\n" + labels + "</div>\n";
}

/// Writes each figure's own file, and gives the part of the page that shows them.
std::string publish(OutputFolder& folder, const char* heading, const Figures& figures,
                    bool has_panels) {
  std::string shown;
  for (const auto& [file, title, svg] : figures) {
    const std::string path = figure_path(file);
    if (svg.empty()) {
      folder.remove_if_own(path);
      continue;
    }
    write_whole(folder.claim(path), svg);
    shown += text("<figure id=\"{}\"><h3>{}</h3>\n{}</figure>\n", file, escaped(title), svg);
  }
  if (shown.empty()) return "";
  return text("<h2>{}</h2>\n<div class=\"figures{}\">\n{}</div>\n", heading,
              has_panels ? " wide" : "", shown);
}

}  // namespace

std::string replays_of(const Selection& selection) {
  std::vector<std::pair<std::string, const StoredRun*>> replayed;
  for (const auto& [series, setting] : selection.settings) {
    if (series.shown && !setting->averaged.empty())
      replayed.emplace_back(series.name, setting->averaged.front());
  }
  return replay_section(replayed);
}

std::vector<std::string> report_files() {
  std::vector<std::string> files{"report.html"};
  for (const char* name : kFigureNames) files.push_back(figure_path(name));
  return files;
}

void write_report(OutputFolder& folder, const StoredStudy& study, const Selection& selection,
                  const std::vector<Difference>& differences, const std::vector<Note>& notes,
                  std::future<std::string>& replays) {
  std::string page = text(
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" "
      "content=\"width=device-width\">\n<title>{0}</title><style>\n{1}</style></"
      "head><body>\n<h1>{0}</h1>\n",
      escaped(study.index.name), kReportStyle);
  page += status_line(selection) + settings_table(selection) + notes_list(selection, notes);
  page += "<div id=\"figures\">\n" + switches(selection);
  Figures scores = score_figures(selection);
  scores.push_back(difference_figure(selection, differences));
  const bool has_panels = selection.panels.size() > 2;
  page += publish(folder, "Scores", scores, has_panels);
  page += publish(folder, "Costs", cost_figures(selection), false);
  page += publish(folder, "Devices", device_figures(selection), has_panels);
  page += publish(folder, "The world", world_figures(selection), has_panels);
  page += "</div>\n" + replays.get() + differences_table(selection, differences);
  page += text("<h2>Runs</h2>\n{}<script>\n{}</script></body></html>\n",
               runs_table(selection, study.index.swept_keys), kReportScript);
  write_whole(folder.claim("report.html"), page);
}

}  // namespace starling::reporting
