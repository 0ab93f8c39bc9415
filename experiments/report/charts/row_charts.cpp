#include "experiments/report/charts/row_charts.h"

#include <algorithm>

#include "experiments/report/charts/svg.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

/// Calls `draw(plot, item, middle)` for each item, where `middle` is the height of its row.
template <class Item, class Draw>
Plot draw_rows(Sheet& sheet, const Frame& frame, const Axis& x, const std::vector<Item>& items,
               double row_height, const Draw& draw) {
  constexpr std::size_t kLetters = 90;
  constexpr double kHeadingHeight = 24;
  std::map<std::size_t, std::vector<const Item*>> by_panel;
  double label_width = 0;
  for (const Item& item : items) {
    by_panel[item.series.panel].push_back(&item);
    label_width =
        std::max({label_width, width_of(shortened(item.series.label, kLetters)),
                  1.15 * width_of(shortened(frame.panels.at(item.series.panel), kLetters))});
  }
  const double heading_height = frame.panels.front().empty() ? 0 : kHeadingHeight;
  Plot plot = sheet.add_rows(x, label_width,
                             (row_height * static_cast<double>(items.size())) +
                                 (heading_height * static_cast<double>(by_panel.size())));
  double top = plot.top;
  for (const auto& [panel, own] : by_panel) {
    top += heading_height;
    if (heading_height > 0)
      sheet.write(plot.left - 7, top - 5, shortened(frame.panels[panel], kLetters),
                  text("{}{}", kAtEnd, kBold));
    for (const Item* item : own) {
      const double middle = top + (row_height / 2);
      sheet.add(text(R"(<g data-series="{}" class="stays">)", item->series.index));
      sheet.write(plot.left - 7, middle + 4, shortened(item->series.label, kLetters), kAtEnd);
      draw(plot, *item, middle);
      sheet.add("</g>");
      top += row_height;
    }
  }
  return plot;
}

double row_height_for(std::size_t rows) { return rows > 12 ? 17 : 26; }

}  // namespace

std::string bar_chart(const Frame& frame, Axis x, const std::vector<Bar>& bars,
                      const std::vector<BarPart>& parts, BarLayout layout) {
  const bool is_stacked = layout == BarLayout::kEndToEnd;
  x.high = 0;
  for (const Bar& bar : bars) {
    double end = 0;
    for (const auto& [name, amount] : bar.parts) {
      end = is_stacked ? end + amount : amount;
      x.high = std::max(x.high, 1.02 * end);
    }
  }
  if (x.high == 0) return "";
  Sheet sheet(frame);
  const double height = row_height_for(bars.size()) + (is_stacked ? 0 : 5);
  const double thickness = 0.72 * height / (is_stacked ? 1 : static_cast<double>(parts.size()));
  draw_rows(sheet, frame, x, bars, height, [&](const Plot& plot, const Bar& bar, double middle) {
    double start = 0;
    double top = middle - (0.36 * height);
    for (const auto& [name, colour] : parts) {
      const double amount = bar.parts.contains(name) ? bar.parts.at(name) : 0;
      if (amount > 0)
        sheet.box(plot.x(start), top, plot.x(amount) - plot.left, thickness, colour,
                  text("{}: {}, {}", bar.series.name, name, amount_text(amount, x.unit)));
      start += is_stacked ? amount : 0;
      top += is_stacked ? 0 : thickness;
    }
  });
  std::vector<KeyEntry> key;
  for (const auto& [name, colour] : parts) key.push_back({name, {colour}, false});
  sheet.add_key(key);
  return sheet.finish();
}

std::string box_chart(const Frame& frame, Axis x, const std::vector<Spread>& spreads) {
  if (spreads.empty()) return "";
  std::vector<double> ends;
  for (const Spread& spread : spreads)
    ends.insert(ends.end(), {spread.quantiles.front(), spread.quantiles.back()});
  x.fit(ends);
  Sheet sheet(frame);
  const double height = row_height_for(spreads.size());
  draw_rows(
      sheet, frame, x, spreads, height, [&](const Plot& plot, const Spread& spread, double middle) {
        const auto [least, lower, median, upper, most] = spread.quantiles;
        sheet.add(text(R"(<path d="M{:.1f} {}H{:.1f}" stroke="#333"/>)", plot.x(least), middle,
                       plot.x(most)));
        sheet.box(plot.x(lower), middle - (0.28 * height), plot.x(upper) - plot.x(lower),
                  0.56 * height, spread.series.style.colour,
                  text("{}: from {} to {}, median {}", spread.series.name, score_text(least),
                       score_text(most), score_text(median)));
        // The white edge sets the median off from a dark box.
        sheet.add(text(R"(<rect x="{:.1f}" y="{:.1f}" width="3" height="{:.1f}" stroke="#fff"/>)",
                       plot.x(median) - 1.5, middle - (0.42 * height), 0.84 * height));
      });
  return sheet.finish();
}

std::string interval_chart(const Frame& frame, Axis x, const std::vector<Interval>& intervals) {
  if (intervals.empty()) return "";
  std::vector<double> ends{0};
  for (const auto& [series, estimate] : intervals)
    ends.insert(ends.end(),
                {estimate.low.value_or(*estimate.mean), estimate.high.value_or(*estimate.mean)});
  x.fit(ends);
  Sheet sheet(frame);
  const Plot whole = draw_rows(
      sheet, frame, x, intervals, row_height_for(intervals.size()),
      [&](const Plot& plot, const Interval& interval, double middle) {
        const auto& [mean, low, high] = interval.estimate;
        std::string hint = text("{}: {}", interval.series.name, score_text(*mean));
        if (low) {
          hint += text(", from {} to {}", score_text(*low), score_text(*high));
          sheet.add(text(R"(<path d="M{:.1f} {}H{:.1f}" stroke="{}" stroke-width="2"/>)",
                         plot.x(*low), middle, plot.x(*high), interval.series.style.colour));
        }
        sheet.add(marker_at(plot.x(*mean), middle, interval.series.style, hint));
      });
  sheet.add(text(R"(<path d="M{:.1f} {}V{}" stroke="#333" stroke-dasharray="3 3"/>)", whole.x(0),
                 whole.top, whole.bottom()));
  return sheet.finish();
}

}  // namespace starling::reporting
