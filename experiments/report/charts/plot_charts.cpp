#include "experiments/report/charts/plot_charts.h"

#include <algorithm>
#include "experiments/report/charts/svg.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

/// More bands than this in one panel would hide each other and the lines.
constexpr std::size_t kMostBands = 8;
constexpr std::size_t kMostColumnsOfDots = 10;

/// False if there are no points.
bool fit_axes(const std::vector<Curve>& curves, Axis& x, Axis& y, bool with_bands) {
  std::vector<double> across;
  std::vector<double> up;
  for (const Curve& curve : curves) {
    for (const CurvePoint& point : curve.points) {
      across.push_back(point.x);
      up.push_back(point.y);
      if (with_bands) up.insert(up.end(), {point.low, point.high});
    }
    for (const auto& [along, height] : curve.dots) {
      across.push_back(along);
      up.push_back(height);
    }
  }
  if (across.empty()) return false;
  x.limits = kNotNegative;
  x.fit(across);
  y.fit(up);
  return true;
}

std::size_t most_in_a_panel(const std::vector<Curve>& curves) {
  std::map<std::size_t, std::size_t> counts;
  std::size_t most = 0;
  for (const Curve& curve : curves) {
    if (curve.series.shown) most = std::max(most, ++counts[curve.series.panel]);
  }
  return most;
}

void add_once(std::vector<KeyEntry>& key, const KeyEntry& entry) {
  const auto known = std::ranges::find_if(key, [&](const KeyEntry& other) {
    return other.label == entry.label && other.style == entry.style;
  });
  if (known == key.end()) {
    key.push_back(entry);
  } else {
    known->series.reset();
  }
}

/// A long key becomes two short ones if it can: colours for strategies, and lines for the rest.
void add_keys(Sheet& sheet, const std::vector<Curve>& curves) {
  std::vector<KeyEntry> whole;
  std::vector<KeyEntry> colours;
  std::vector<KeyEntry> lines;
  for (const Curve& curve : curves) {
    const Series& series = curve.series;
    if (!series.shown) continue;
    add_once(whole, {series.label, series.style, true, series.index});
    add_once(colours, {series.strategy, {series.style.colour}, false});
    add_once(lines, {series.variant.empty() ? "as it is" : series.variant,
                     {"#333", series.style.dash, series.style.marker}});
  }
  if (whole.size() <= 8 || colours.size() > kColourCount ||
      colours.size() + lines.size() >= whole.size())
    return sheet.add_key(whole);
  sheet.add_key(colours);
  sheet.add_key(lines);
}

std::string hint_for(const Plot& plot, const Series& series, const CurvePoint& point) {
  return text("{}: {} at {}", series.name, score_text(point.y),
              amount_text(point.x, plot.across.unit));
}

std::string place_of(const Plot& plot, double x, double y) {
  return text("{:.1f},{:.1f} ", plot.x(x), plot.y(y));
}

void draw_band(Sheet& sheet, const Plot& plot, const Curve& curve) {
  std::string band;
  for (const CurvePoint& point : curve.points)
    band = place_of(plot, point.x, point.low) + band + place_of(plot, point.x, point.high);
  sheet.add(text(R"(<polygon points="{}" fill="{}" fill-opacity="0.15" pointer-events="none"/>)",
                 band, curve.series.style.colour));
}

/// `markers` is about how many of the points get one.
void draw_line(Sheet& sheet, const Plot& plot, const Curve& curve, std::size_t markers,
               double thickness) {
  const Series& series = curve.series;
  std::string line;
  for (const CurvePoint& point : curve.points) line += place_of(plot, point.x, point.y);
  sheet.add(text(
      R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="{}" stroke-dasharray="{}"{})",
      line, series.style.colour, thickness, dashes_of(series.style),
      closed_with_hint("polyline", series.name)));
  const std::size_t count = curve.points.size();
  const std::size_t stride = (count + markers - 1) / markers;
  for (std::size_t i = 0; i < count; ++i) {
    // Markers are staggered, so that those of curves that coincide can all be seen.
    if (i + 1 < count && (!series.shown || (i + series.index) % stride != 0)) continue;
    const CurvePoint& point = curve.points[i];
    sheet.add(
        marker_at(plot.x(point.x), plot.y(point.y), series.style, hint_for(plot, series, point)));
  }
}

std::string group_of(const Series& series) {
  return text(R"(<g data-series="{}"{}>)", series.index, series.shown ? "" : R"( display="none")");
}

void draw_frontier(Sheet& sheet, const Plot& plot, std::vector<CurvePoint> points,
                   bool higher_is_better) {
  if (points.empty()) return;
  const auto merit = [&](const CurvePoint& point) { return higher_is_better ? point.y : -point.y; };
  std::ranges::sort(points, {},
                    [&](const CurvePoint& point) { return std::pair(point.x, -merit(point)); });
  std::string steps;
  double best = -std::numeric_limits<double>::infinity();
  for (const CurvePoint& point : points) {
    if (merit(point) <= best) continue;
    steps += text("{}{:.1f}{}{:.1f}", steps.empty() ? "M" : "H", plot.x(point.x),
                  steps.empty() ? " " : "V", plot.y(point.y));
    best = merit(point);
  }
  sheet.add(text(R"(<path d="{}H{:.1f}" fill="none" stroke="#666" stroke-dasharray="3 3"/>)", steps,
                 plot.right()));
}

void note_zeros(Sheet& sheet, const Axis& x, const std::vector<Curve>& curves) {
  const auto starts_at_zero = [](const Curve& curve) { return curve.points.front().x == 0; };
  if (x.logarithmic && std::ranges::any_of(curves, starts_at_zero))
    sheet.add_note(text("Zero {} is drawn at the left edge.", x.title));
}

/// Adds up rows in groups of `merged`.
Grid with_rows_merged(const Grid& grid, int merged) {
  Grid sums;
  for (const auto& [place, count] : grid)
    sums[{place.first, place.second / merged * merged}] += count;
  return sums;
}

}  // namespace

std::string curve_chart(const Frame& frame, Axis x, Axis y, const std::vector<Curve>& curves) {
  const bool is_crowded = most_in_a_panel(curves) > kMostBands;
  if (!fit_axes(curves, x, y, !is_crowded)) return "";
  Sheet sheet(frame);
  const std::vector<Plot> plots = sheet.add_panels(x, y);
  for (const Curve& curve : curves) {
    const Plot& plot = plots.at(curve.series.panel);
    sheet.add(group_of(curve.series));
    if (!is_crowded && curve.series.shown) draw_band(sheet, plot, curve);
    draw_line(sheet, plot, curve, is_crowded || plots.size() > 1 ? 4 : 12, is_crowded ? 1.2 : 1.8);
    sheet.add("</g>");
  }
  add_keys(sheet, curves);
  note_zeros(sheet, x, curves);
  sheet.add_note(
      is_crowded ? "Lines are means over seeds."
                 : "Lines are means over seeds, and bands run from the worst seed to the best.");
  return sheet.finish();
}

std::string scatter_chart(const Frame& frame, Axis x, Axis y, const std::vector<Curve>& curves) {
  if (!fit_axes(curves, x, y, false)) return "";
  Sheet sheet(frame);
  const std::vector<Plot> plots = sheet.add_panels(x, y);
  const std::size_t most = most_in_a_panel(curves);
  std::set<double> columns;
  for (const Curve& curve : curves) {
    for (const auto& [along, height] : curve.dots) columns.insert(along);
  }
  // Dots that stand in a few columns would hide those of the other settings.
  const double spacing =
      columns.size() <= kMostColumnsOfDots ? std::min(5.0, 14 / static_cast<double>(most)) : 0;
  std::vector<double> places(plots.size(), (1 - static_cast<double>(most)) / 2);
  for (const Curve& curve : curves) {
    const Plot& plot = plots.at(curve.series.panel);
    const double shift = spacing * places[curve.series.panel]++;
    std::string dots;
    for (const auto& [along, height] : curve.dots)
      dots += text("M{:.1f} {:.1f}h0", plot.x(along) + shift, plot.y(height));
    sheet.add(text(
        R"({}<path class="dots" d="{}" stroke="{}" stroke-width="4" stroke-linecap="round" opacity="0.4"/></g>)",
        group_of(curve.series), dots, curve.series.style.colour));
  }
  const bool is_crowded = most > kMostBands;
  for (const Curve& curve : curves) {
    sheet.add(group_of(curve.series));
    draw_line(sheet, plots.at(curve.series.panel), curve, is_crowded ? 3 : 12,
              is_crowded ? 1.2 : 1.8);
    sheet.add("</g>");
  }
  add_keys(sheet, curves);
  if (spacing > 0 && most > 1)
    sheet.add_note("The dots of different settings are set slightly apart.");
  return sheet.finish();
}

std::string frontier_chart(const Frame& frame, Axis x, Axis y, const std::vector<Curve>& curves,
                           bool higher_is_better) {
  if (!fit_axes(curves, x, y, true)) return "";
  Sheet sheet(frame);
  const std::vector<Plot> plots = sheet.add_panels(x, y);
  std::vector<std::vector<CurvePoint>> by_panel(plots.size());
  for (const Curve& curve : curves) by_panel.at(curve.series.panel).push_back(curve.points.front());
  for (std::size_t i = 0; i < plots.size(); ++i)
    draw_frontier(sheet, plots[i], by_panel[i], higher_is_better);
  // Those that are not shown still shape the frontier, so they lie in grey beneath the others.
  for (const bool shown : {false, true}) {
    for (const Curve& curve : curves) {
      const Series& series = curve.series;
      if (series.shown != shown) continue;
      const Plot& plot = plots.at(series.panel);
      const CurvePoint& point = curve.points.front();
      const Style style = shown ? series.style : Style{"#D0D0D0"};
      sheet.add(text(R"(<g data-series="{}" class="stays">)", series.index));
      if (shown)
        sheet.add(text(R"(<path d="M{:.1f} {:.1f}V{:.1f}" stroke="{}"/>)", plot.x(point.x),
                       plot.y(point.low), plot.y(point.high), style.colour));
      sheet.add(marker_at(plot.x(point.x), plot.y(point.y), style, hint_for(plot, series, point)) +
                "</g>");
    }
  }
  add_keys(sheet, curves);
  note_zeros(sheet, x, curves);
  if (!std::ranges::all_of(curves, [](const Curve& curve) { return curve.series.shown; }))
    sheet.add_note("The settings that are not in the key are pale grey dots.");
  return sheet.finish();
}

std::string heat_map(const Frame& frame, Axis x, Axis y, const std::string& counted,
                     const std::vector<Grid>& grids) {
  constexpr int kMostRows = 40;
  constexpr std::size_t kMostHints = 1000;
  int columns = 0;
  int rows = 0;
  for (const Grid& grid : grids) {
    for (const auto& [place, count] : grid) {
      columns = std::max(columns, place.first + 1);
      rows = std::max(rows, place.second + 1);
    }
  }
  if (rows == 0) return "";
  const int merged = (rows + kMostRows - 1) / kMostRows;
  std::vector<Grid> drawn;
  double most = 1;
  for (const Grid& grid : grids) {
    for (const auto& [place, count] : drawn.emplace_back(with_rows_merged(grid, merged)))
      most = std::max(most, count);
  }
  x.whole = y.whole = true;
  x.low = y.low = -0.5;
  x.high = columns - 0.5;
  y.high = rows - 0.5;
  Sheet sheet(frame);
  const std::vector<Plot> plots = sheet.add_panels(x, y);
  for (std::size_t i = 0; i < plots.size(); ++i) {
    const Plot& plot = plots[i];
    const bool has_hints = merged == 1 && drawn[i].size() * plots.size() <= kMostHints;
    sheet.box(plot.left + 0.5, plot.top - 0.5, plot.width, plot.height, "#fff");
    for (const auto& [place, count] : drawn[i]) {
      const auto [column, row] = place;
      const double top = plot.y(std::min(row + merged, rows) - 0.5);
      sheet.box(plot.x(column - 0.5), top, plot.width / columns, plot.y(row - 0.5) - top,
                shade_at(most > 1 ? (count - 1) / (most - 1) : 1),
                has_hints ? text("{} {}, {} {}: {}", x.title, column, y.title, row, count) : "");
    }
  }
  sheet.add_shades(counted, most);
  if (merged > 1) sheet.add_note(text("Each row adds up {} {}s.", merged, y.title));
  return sheet.finish();
}

std::string histogram(const Frame& frame, Axis x, Axis y,
                      const std::vector<std::vector<Bin>>& panels) {
  x.high = y.high = 0;
  for (const std::vector<Bin>& bins : panels) {
    for (const Bin& bin : bins) {
      x.high = std::max(x.high, bin.end);
      y.high = std::max(y.high, 1.05 * bin.count);
    }
  }
  if (y.high == 0) return "";
  y.whole = true;
  Sheet sheet(frame);
  const std::vector<Plot> plots = sheet.add_panels(x, y);
  for (std::size_t i = 0; i < plots.size(); ++i) {
    const Plot& plot = plots[i];
    for (const auto& [start, end, count] : panels[i]) {
      sheet.box(plot.x(start), plot.y(count), plot.x(end) - plot.x(start),
                plot.bottom() - plot.y(count), shade_at(0.7),
                text("{} from {}", count, amount_text(start, x.unit)));
    }
  }
  return sheet.finish();
}

}  // namespace starling::reporting
