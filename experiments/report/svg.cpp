#include "experiments/report/svg.h"

#include <array>
#include <cmath>
#include "sim/text/strings.h"

namespace starling {

std::string escaped(std::string_view raw) {
  std::string safe;
  for (const unsigned char letter : raw) {
    if (std::string_view("<>&\"'").find(static_cast<char>(letter)) != std::string_view::npos) {
      safe += text("&#{};", unsigned{letter});
    } else {
      safe += letter < ' ' ? ' ' : static_cast<char>(letter);
    }
  }
  return safe;
}

const char* colour_of(std::size_t index) {
  constexpr std::array kColours{"#0072B2", "#D55E00", "#009E73", "#CC79A7",
                                "#E69F00", "#56B4E9", "#000000", "#999999"};
  return kColours.at(index % kColours.size());
}

std::string shortened(std::string_view words, std::size_t letters) {
  if (words.size() <= letters) return std::string(words);
  std::size_t cut = letters - 1;
  while (cut > 0 && (static_cast<unsigned char>(words[cut]) & 0xC0U) == 0x80U) --cut;
  return std::string(words.substr(0, cut)) + "…";
}

double Axis::share(double value) const {
  if (high <= low) return 0.5;
  return logarithmic ? std::log(std::max(value, low) / low) / std::log(high / low)
                     : (value - low) / (high - low);
}

std::pair<double, std::string> Axis::scale() const {
  using Scales = std::vector<std::pair<double, std::string>>;
  if (unit == Unit::kPlain) return {1, ""};
  const Scales scales = unit == Unit::kSeconds
                            ? Scales{{1, "s"}, {60, "min"}, {3600, "h"}, {86400, "d"}}
                            : Scales{{1, "B"}, {1e3, "kB"}, {1e6, "MB"}, {1e9, "GB"}, {1e12, "TB"}};
  std::size_t chosen = 0;
  while (chosen + 1 < scales.size() && high >= (logarithmic ? 1 : 2) * scales[chosen + 1].first)
    ++chosen;
  return scales[chosen];
}

std::string Axis::label(double value) const {
  const auto [size, name] = Axis{"", unit, 0, value, true}.scale();
  return text("{:.4g}{}{}", value / size, name.empty() ? "" : " ", name);
}

std::vector<double> Axis::ticks() const {
  if (high <= low) return {low};
  std::vector<double> found;
  if (logarithmic) {
    for (auto power = static_cast<int>(std::ceil(std::log10(low))); std::pow(10, power) <= high;
         ++power)
      found.push_back(std::pow(10, power));
    return found;
  }
  const double rough = (high - low) / scale().first / 7;
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  double step = 10;
  for (const double nice : {5, 2, 1}) step = nice * decade >= rough ? nice : step;
  step *= decade * scale().first;
  if (whole) step = std::max(step, 1.0);
  for (auto i = static_cast<std::int64_t>(std::ceil((low / step) - 1e-9));
       static_cast<double>(i) * step <= high + (1e-9 * step); ++i)
    found.push_back(static_cast<double>(i) * step);
  return found;
}

Canvas::Canvas(std::string title, double left, double plot_height)
    : title_(std::move(title)),
      left_(left),
      plot_height_(plot_height),
      key_x_(kWidth),
      key_y_(y(0) + 44) {}

void Canvas::draw_x_axis(const Axis& axis) {
  const auto [size, name] = axis.scale();
  for (const double tick : axis.ticks()) {
    add(text(R"(<path d="M{:.1f} {}V{}" stroke="#e3e3e3"/>)", x(axis.share(tick)), y(1), y(0)));
    write(x(axis.share(tick)), y(0) + 17,
          axis.logarithmic ? axis.label(tick) : text("{:.6g}", tick / size), "middle");
  }
  add(text(R"(<path d="M{} {}V{}H{}" stroke="#333" fill="none"/>)", x(0), y(1), y(0), x(1)));
  write(x(0.5), y(0) + 38, axis.title + (name.empty() || axis.logarithmic ? "" : " (" + name + ")"),
        "middle");
}

void Canvas::draw_y_axis(const Axis& axis) {
  for (const double tick : axis.ticks()) {
    add(text(R"(<path d="M{} {:.1f}H{}" stroke="#e3e3e3"/>)", x(0), y(axis.share(tick)), x(1)));
    write(x(0) - 7, y(axis.share(tick)) + 4, text("{:.6g}", tick), "end");
  }
  add(text(R"svg(<text transform="translate(15 {}) rotate(-90)" text-anchor="middle">{}</text>)svg",
           y(0.5), escaped(axis.title)));
}

void Canvas::write(double x, double y, std::string_view words, const char* anchor) {
  add(text(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
           escaped(words)));
}

void Canvas::box(double x, double y, double width, double height, std::string_view fill,
                 std::string_view hint, double opacity) {
  add(text(
      R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}" fill-opacity="{:.2f}"><title>{}</title></rect>)",
      x, y, width, height, fill, opacity, escaped(hint)));
}

void Canvas::add_to_key(std::string_view name, std::size_t colour, const std::string& attributes) {
  const std::string shown = shortened(name, 84);
  const double width = 34 + (6.8 * static_cast<double>(shown.size()));
  if (key_x_ + width > kWidth) {
    key_x_ = 20;
    key_y_ += 19;
  }
  add(text("<g {}>", attributes));
  box(key_x_, key_y_ - 10, 14, 11, colour_of(colour), name);
  write(key_x_ + 19, key_y_, shown);
  add("</g>");
  key_x_ += width;
}

std::string Canvas::finish() const {
  return text(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{0}" height="{1}" role="img" aria-label="{2}" font-family="Helvetica, Arial, sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>)"
      "\n{3}</svg>\n",
      kWidth, key_y_ + 10, escaped(title_), body_);
}

}  // namespace starling
