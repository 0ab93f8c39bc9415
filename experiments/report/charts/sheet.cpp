#include "experiments/report/charts/sheet.h"

#include <algorithm>
#include <cmath>
#include "experiments/report/charts/svg.h"
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

constexpr double kEdge = 12;
constexpr double kRightMargin = 28;
constexpr double kBelowPlot = 44;
constexpr double kKeyLine = 17;

std::vector<Axis::Tick> upright_ticks(const Axis& axis, double height) {
  return axis.ticks(height / 34);
}

}  // namespace

std::vector<Plot> Sheet::add_panels(const Axis& across, const Axis& up) {
  const std::size_t count = frame_.panels.size();
  const std::size_t columns = count == 4 ? 2 : std::min<std::size_t>(count, count > 9 ? 4 : 3);
  const double height = count == 1 ? 290 : 200;
  const double above = frame_.panels.front().empty() ? kEdge : 30;
  double left = 52;
  for (const Axis::Tick& tick : upright_ticks(up, height))
    left = std::max(left, 34 + width_of(tick.label));
  width_ = std::max(kUsualWidth, 300 * static_cast<double>(columns));
  const double pitch = (width_ - left) / static_cast<double>(columns);
  std::vector<Plot> plots;
  for (std::size_t i = 0; i < count; ++i) {
    const bool starts_row = i % columns == 0;
    if (starts_row) filled_ += above + height + kBelowPlot;
    const Plot plot{left + (pitch * static_cast<double>(i % columns)),
                    filled_ - kBelowPlot - height,
                    pitch - kRightMargin,
                    height,
                    across,
                    up};
    if (!frame_.panels[i].empty())
      write(plot.left, plot.top - 8,
            shortened(frame_.panels[i], static_cast<std::size_t>(pitch / 8)), kBold);
    draw_up(plot, starts_row);
    draw_across(plot);
    plots.push_back(plot);
  }
  return plots;
}

Plot Sheet::add_rows(const Axis& across, double label_width, double height) {
  const double left = std::ceil(label_width) + kEdge + 8;
  width_ = std::max(kUsualWidth, left + 380);
  const Plot plot{left, kEdge, width_ - left - kRightMargin, height, across};
  draw_across(plot);
  filled_ = plot.bottom() + kBelowPlot;
  return plot;
}

void Sheet::draw_across(const Plot& plot) {
  std::vector<Axis::Tick> ticks = plot.across.ticks(plot.width / 45);
  double widest = 0;
  for (const Axis::Tick& tick : ticks) widest = std::max(widest, width_of(tick.label));
  if (widest > 35) ticks = plot.across.ticks(plot.width / (widest + 12));
  for (const auto& [value, label] : ticks) {
    add(text(R"(<path d="M{:.1f} {}V{}" stroke="#e6e6e6"/>)", plot.x(value), plot.top,
             plot.bottom()));
    write(plot.x(value), plot.bottom() + 16, label, kAtMiddle);
  }
  add(text(R"(<path d="M{:.1f} {}V{}H{:.1f}" stroke="#333" fill="none"/>)", plot.left, plot.top,
           plot.bottom(), plot.right()));
  write(plot.left + (plot.width / 2), plot.bottom() + 34, plot.across.heading(), kAtMiddle);
}

void Sheet::draw_up(const Plot& plot, bool with_labels) {
  for (const auto& [value, label] : upright_ticks(plot.up, plot.height)) {
    add(text(R"(<path d="M{:.1f} {:.1f}H{:.1f}" stroke="#e6e6e6"/>)", plot.left, plot.y(value),
             plot.right()));
    if (with_labels) write(plot.left - 6, plot.y(value) + 4, label, kAtEnd);
  }
  if (!with_labels) return;
  add(text(R"svg(<text transform="translate(16 {}) rotate(-90)"{}>{}</text>)svg",
           plot.top + (plot.height / 2), kAtMiddle, escaped(plot.up.heading())));
}

void Sheet::write(double x, double y, std::string_view words, std::string_view attributes) {
  add(text(R"(<text x="{:.1f}" y="{:.1f}"{}>{}</text>)", x, y, attributes, escaped(words)));
}

void Sheet::box(double x, double y, double width, double height, std::string_view fill,
                std::string_view hint) {
  add(text(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"{})", x, y, width,
           height, fill, closed_with_hint("rect", hint)));
}

void Sheet::add_key(const std::vector<KeyEntry>& entries) {
  if (entries.empty()) return;
  constexpr std::size_t kLetters = 80;
  const double indent = entries.front().is_line ? 35 : 19;
  const auto room_for = [&](const KeyEntry& entry) {
    return indent + width_of(shortened(entry.label, kLetters)) + 14;
  };
  double widest = 0;
  double total = 0;
  for (const KeyEntry& entry : entries) {
    widest = std::max(widest, room_for(entry));
    total += room_for(entry);
  }
  width_ = std::max(width_, std::ceil(widest) + kEdge);
  // A key that needs several lines is set in columns.
  const bool is_one_line = kEdge + total <= width_;
  double x = kEdge;
  filled_ += kKeyLine;
  for (const KeyEntry& entry : entries) {
    if (!is_one_line && x + widest > width_) {
      x = kEdge;
      filled_ += kKeyLine;
    }
    add(entry.series ? text(R"(<g data-series="{}">)", *entry.series) : "<g>");
    if (entry.is_line) {
      add(line_sample(x, filled_ - 8, entry.style));
    } else {
      box(x, filled_ - 14, 14, 11, entry.style.colour);
    }
    write(x + indent, filled_ - 4, shortened(entry.label, kLetters));
    add("</g>");
    x += is_one_line ? room_for(entry) : widest;
  }
  filled_ += 4;
}

void Sheet::add_shades(std::string_view title, double most) {
  constexpr int kSteps = 20;
  filled_ += kKeyLine;
  const std::string before = text("{}: none is white; 1", title);
  const double left = kEdge + width_of(before);
  write(left, filled_ - 4, before, kAtEnd);
  for (int step = 0; step < kSteps; ++step)
    box(left + 6 + (8 * step), filled_ - 14, 8.4, 11, shade_at(step / (kSteps - 1.0)));
  write(left + 12 + (8 * kSteps), filled_ - 4, text("{:.0f}", most));
  filled_ += 4;
}

std::string Sheet::finish() {
  for (const std::string& note : frame_.notes) {
    // Notes are set smaller than width_of() assumes.
    for (const std::string& line : wrapped(note, (width_ - (2 * kEdge)) * 12 / 11)) {
      filled_ += 14;
      write(kEdge, filled_, line, R"( class="note" font-size="11" fill="#555")");
    }
  }
  return text(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{0}" height="{1}" role="img" aria-label="{2}" font-family="Helvetica, Arial, sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>)"
      "\n{3}</svg>\n",
      width_, filled_ + 8, escaped(frame_.title), body_);
}

}  // namespace starling::reporting
