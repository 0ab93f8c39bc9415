#include "experiments/report/charts.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include "sim/text/strings.h"

namespace starling {
namespace {

constexpr double kPlotHeight = 290;
constexpr double kRowHeight = 24;

std::string tie_to(const Series& series, bool may_hide) {
  return text(R"(data-series="{}"{})", series.index,
              may_hide && !series.shown ? R"( display="none")" : "");
}

/// False if there are no points.
bool fit_axes(const std::vector<Curve>& curves, Axis& x, Axis& y) {
  double least_x = std::numeric_limits<double>::infinity();
  x.high = 0;
  y.low = least_x;
  y.high = -least_x;
  for (const Curve& curve : curves) {
    for (const CurvePoint& point : curve.points) {
      if (point.x > 0) least_x = std::min(least_x, point.x);
      x.high = std::max(x.high, point.x);
      y.low = std::min(y.low, point.low);
      y.high = std::max(y.high, point.high);
    }
  }
  if (y.high < y.low) return false;
  const double margin = std::max(0.05 * (y.high - y.low), 0.005);
  y.low = y.low < 0 ? y.low - margin : std::max(y.low - margin, 0.0);
  y.high += margin;
  x.logarithmic = x.logarithmic && x.high > 30 * least_x;
  x.low = x.logarithmic ? least_x / 2 : 0;
  x.high = x.high > 0 ? x.high * (x.logarithmic ? 1.5 : 1.02) : 1;
  return true;
}

void draw_dot(Canvas& canvas, const Axis& x, const Axis& y, const Curve& curve,
              const CurvePoint& point, double radius, double opacity) {
  canvas.add(text(
      R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill-opacity="{}"><title>{}: {:.4f} at {}</title></circle>)",
      canvas.x(x.share(point.x)), canvas.y(y.share(point.y)), radius, opacity,
      escaped(curve.series.name), point.y, x.label(point.x)));
}

void add_key(Canvas& canvas, const std::vector<Curve>& curves) {
  for (const Curve& curve : curves) {
    if (curve.series.shown)
      canvas.add_to_key(curve.series.name, curve.series.index, tie_to(curve.series, false));
  }
}

/// A canvas with a named row for each item.
template <class Item>
Canvas with_rows(const std::string& title, const Axis& x, const std::vector<Item>& items) {
  constexpr std::size_t kLetters = 36;
  std::size_t longest = 0;
  for (const Item& item : items)
    longest = std::max(longest, std::min(item.series.name.size(), kLetters));
  Canvas canvas(title, 20 + (6.8 * static_cast<double>(longest)),
                kRowHeight * static_cast<double>(items.size()));
  canvas.draw_x_axis(x);
  double top = canvas.y(1);
  for (const Item& item : items) {
    canvas.write(canvas.x(0) - 7, top + 16, shortened(item.series.name, kLetters), "end");
    top += kRowHeight;
  }
  return canvas;
}

}  // namespace

std::string curve_chart(const std::string& title, Axis x, Axis y,
                        const std::vector<Curve>& curves) {
  if (!fit_axes(curves, x, y)) return "";
  Canvas canvas(title, 62, kPlotHeight);
  canvas.draw_y_axis(y);
  canvas.draw_x_axis(x);
  const auto at = [&](double along, double up) {
    return text("{:.1f},{:.1f} ", canvas.x(x.share(along)), canvas.y(y.share(up)));
  };
  for (const Curve& curve : curves) {
    std::string line;
    std::string band;
    for (const CurvePoint& point : curve.points) {
      line += at(point.x, point.y);
      band = at(point.x, point.low) + band + at(point.x, point.high);
    }
    // Dashes as well as colours, for print in grey.
    constexpr std::array kDashes{"none", "7 3", "2 3", "9 3 2 3", "4 4"};
    const char* colour = colour_of(curve.series.index);
    canvas.add(
        text(R"(<g {} fill="{}"><polygon points="{}" fill-opacity="0.16" pointer-events="none"/>)",
             tie_to(curve.series, true), colour, band));
    canvas.add(text(
        R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2" stroke-dasharray="{}"><title>{}</title></polyline>)",
        line, colour, kDashes.at(curve.series.index % kDashes.size()), escaped(curve.series.name)));
    for (const CurvePoint& point : curve.series.shown ? curve.points : std::vector<CurvePoint>())
      draw_dot(canvas, x, y, curve, point, 3, curve.points.size() < 15 ? 1 : 0);
    canvas.add("</g>");
  }
  add_key(canvas, curves);
  return canvas.finish();
}

std::string frontier_chart(const std::string& title, Axis x, Axis y,
                           const std::vector<Curve>& curves, bool higher_is_better) {
  if (!fit_axes(curves, x, y)) return "";
  Canvas canvas(title, 62, kPlotHeight);
  canvas.draw_y_axis(y);
  canvas.draw_x_axis(x);
  std::vector<CurvePoint> points;
  for (const Curve& curve : curves) points.push_back(curve.points.front());
  const auto merit = [&](const CurvePoint& point) { return higher_is_better ? point.y : -point.y; };
  std::ranges::sort(points, {},
                    [&](const CurvePoint& point) { return std::pair(point.x, -merit(point)); });
  std::string steps;
  double best = -std::numeric_limits<double>::infinity();
  for (const CurvePoint& point : points) {
    if (merit(point) <= best) continue;
    steps += text("{}{:.1f}{}{:.1f}", steps.empty() ? "M" : "H", canvas.x(x.share(point.x)),
                  steps.empty() ? " " : "V", canvas.y(y.share(point.y)));
    best = merit(point);
  }
  canvas.add(text(R"(<path d="{}H{}" fill="none" stroke="#666" stroke-dasharray="3 3"/>)", steps,
                  canvas.x(1)));
  for (const Curve& curve : std::views::reverse(curves)) {
    const CurvePoint& point = curve.points.front();
    canvas.add(text(
        R"(<g {0} fill="{1}" class="stays"><path d="M{2:.1f} {3:.1f}V{4:.1f}" stroke="{1}"/>)",
        tie_to(curve.series, false), curve.series.shown ? colour_of(curve.series.index) : "#ccc",
        canvas.x(x.share(point.x)), canvas.y(y.share(point.low)), canvas.y(y.share(point.high))));
    draw_dot(canvas, x, y, curve, point, curve.series.shown ? 5 : 3, 1);
    canvas.add("</g>");
  }
  add_key(canvas, curves);
  return canvas.finish();
}

std::string bar_chart(const std::string& title, Axis x, const std::vector<Bar>& bars) {
  std::set<std::string> kinds;
  x.high = 0;
  for (const Bar& bar : bars) {
    double total = 0;
    for (const auto& [kind, amount] : bar.parts) {
      kinds.insert(kind);
      total += amount;
    }
    x.high = std::max(x.high, total);
  }
  if (x.high == 0) return "";
  Canvas canvas = with_rows(title, x, bars);
  double top = canvas.y(1);
  for (const Bar& bar : bars) {
    canvas.add(text(R"(<g {} class="stays">)", tie_to(bar.series, false)));
    double done = 0;
    for (const auto& [kind, amount] : bar.parts) {
      const auto colour = static_cast<std::size_t>(std::distance(kinds.begin(), kinds.find(kind)));
      const double left = canvas.x(x.share(done));
      done += amount;
      canvas.box(left, top + 4, canvas.x(x.share(done)) - left, kRowHeight - 8, colour_of(colour),
                 text("{}: {}, {}", bar.series.name, kind, x.label(amount)));
    }
    canvas.add("</g>");
    top += kRowHeight;
  }
  std::size_t colour = 0;
  for (const std::string& kind : kinds) canvas.add_to_key(kind, colour++);
  return canvas.finish();
}

std::string range_chart(const std::string& title, Axis x, const std::vector<Range5>& ranges) {
  if (ranges.empty()) return "";
  x.low = 0;
  x.high = 1;
  for (const Range5& range : ranges) {
    x.low = std::min(x.low, range.quantiles.front());
    x.high = std::max(x.high, range.quantiles.back());
  }
  Canvas canvas = with_rows(title, x, ranges);
  const auto at = [&](double score) { return canvas.x(x.share(score)); };
  double top = canvas.y(1);
  for (const auto& [series, q] : ranges) {
    canvas.add(text(R"(<g {} class="stays"><path d="M{:.1f} {}H{:.1f}" stroke="#333"/>)",
                    tie_to(series, false), at(q[0]), top + 12, at(q[4])));
    canvas.box(at(q[1]), top + 4, at(q[3]) - at(q[1]), kRowHeight - 8, colour_of(series.index),
               text("{}: from {:.3f} to {:.3f}, median {:.3f}", series.name, q[0], q[4], q[2]),
               0.7);
    canvas.add(
        text(R"(<path d="M{:.1f} {}v20" stroke="#000" stroke-width="2"/></g>)", at(q[2]), top + 2));
    top += kRowHeight;
  }
  return canvas.finish();
}

std::string grid_chart(const std::string& title, Axis x, Axis y,
                       const std::map<std::pair<int, int>, double>& counts) {
  if (counts.empty()) return "";
  x.low = y.low = x.high = y.high = -0.5;
  double most = 0;
  for (const auto& [place, count] : counts) {
    x.high = std::max(x.high, place.first + 0.5);
    y.high = std::max(y.high, place.second + 0.5);
    most = std::max(most, count);
  }
  Canvas canvas(title, 62, 220);
  x.whole = y.whole = true;
  canvas.draw_y_axis(y);
  canvas.draw_x_axis(x);
  for (const auto& [place, count] : counts) {
    const double left = canvas.x(x.share(place.first - 0.5));
    const double top = canvas.y(y.share(place.second + 0.5));
    canvas.box(left, top, canvas.x(x.share(place.first + 0.5)) - left,
               canvas.y(y.share(place.second - 0.5)) - top, colour_of(0),
               text("{} {}, {} {}: {}", x.title, place.first, y.title, place.second, count),
               0.08 + (0.92 * count / most));
  }
  return canvas.finish();
}

std::string histogram(const std::string& title, Axis x, Axis y,
                      const std::vector<CurvePoint>& points, double width) {
  if (points.empty()) return "";
  x.high = points.back().x + width;
  y.high = 1.05 * std::ranges::max(points, {}, &CurvePoint::y).y;
  y.whole = true;
  Canvas canvas(title, 62, 220);
  canvas.draw_y_axis(y);
  canvas.draw_x_axis(x);
  for (const CurvePoint& point : points) {
    const double top = canvas.y(y.share(point.y));
    canvas.box(canvas.x(x.share(point.x)), top, canvas.x(x.share(width)) - canvas.x(0),
               canvas.y(0) - top, colour_of(0), text("{} from {}", point.y, x.label(point.x)));
  }
  return canvas.finish();
}

}  // namespace starling
