#include "experiments/report/charts/axis.h"

#include <algorithm>
#include <cmath>
#include "sim/io/strings.h"

namespace starling::reporting {
namespace {

struct Multiple {
  double size = 1;
  std::string_view name;
};

/// The largest multiple of the unit that the amount reaches.
Multiple multiple_for(double amount, Unit unit) {
  static const std::map<Unit, std::vector<Multiple>> multiples{
      {Unit::kPlain, {{1, ""}}},
      {Unit::kSeconds, {{1, "s"}, {60, "min"}, {3600, "h"}, {86400, "d"}}},
      {Unit::kBytes, {{1, "B"}, {1e3, "kB"}, {1e6, "MB"}, {1e9, "GB"}, {1e12, "TB"}}},
      {Unit::kJoules, {{1, "J"}, {1e3, "kJ"}, {1e6, "MJ"}, {1e9, "GJ"}}}};
  Multiple chosen = multiples.at(unit).front();
  for (const Multiple& multiple : multiples.at(unit)) {
    if (std::abs(amount) >= multiple.size) chosen = multiple;
  }
  return chosen;
}

Multiple multiple_of_ticks(const Axis& axis) {
  return multiple_for(std::max(axis.high, -axis.low) / 2, axis.unit);
}

std::vector<Axis::Tick> powers_of_ten(const Axis& axis, double most) {
  const double decades = std::log10(axis.high) - std::log10(axis.low);
  const auto stride = static_cast<int>(std::ceil(decades / most));
  const std::vector<double> factors =
      2 * decades <= most ? std::vector{1.0, 3.0} : std::vector{1.0};
  std::vector<Axis::Tick> ticks;
  for (auto power = static_cast<int>(std::floor(std::log10(axis.low)));
       power <= std::log10(axis.high); power += stride) {
    for (const double factor : factors) {
      const double value = factor * std::pow(10, power);
      if (value >= axis.low && value <= axis.high)
        ticks.push_back({value, amount_text(value, axis.unit)});
    }
  }
  return ticks;
}

std::vector<Axis::Tick> round_steps(const Axis& axis, double most) {
  const double size = multiple_of_ticks(axis).size;
  const double rough = (axis.high - axis.low) / size / most;
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  double step = 10;
  for (const double nice : {5, 2, 1}) step = nice * decade >= rough ? nice : step;
  step *= decade * size;
  if (axis.whole) step = std::max(step, 1.0);
  std::vector<Axis::Tick> ticks;
  for (auto i = static_cast<std::int64_t>(std::ceil((axis.low / step) - 1e-9));
       static_cast<double>(i) <= (axis.high / step) + 1e-9; ++i) {
    const double value = static_cast<double>(i) * step;
    ticks.push_back({value, text("{:.6g}", value / size)});
  }
  return ticks;
}

}  // namespace

std::string amount_text(double amount, Unit unit) {
  const auto [size, name] = multiple_for(amount, unit);
  if (name.empty()) return text("{:.6g}", amount);
  return text("{:.4g} {}", amount / size, name);
}

void Axis::fit(const std::vector<double>& values) {
  const auto [least, most] = std::ranges::minmax(values);
  double least_positive = most;
  for (const double value : values) {
    if (value > 0) least_positive = std::min(least_positive, value);
  }
  logarithmic = logarithmic && least >= 0 && most > 30 * least_positive;
  if (logarithmic) {
    low = least_positive / 2;
    high = std::min(most * 1.5, std::numeric_limits<double>::max());
    return;
  }
  if (least < limits.least || most > limits.most) limits = {};
  if (least == 0 && most == 0) {
    low = std::max(-1.0, limits.least - 0.03);
    high = 1;
    return;
  }
  const double margin = std::max(0.04 * (most - least), 0.002 * std::abs(most));
  low = least - margin;
  high = most + margin;
}

double Axis::share(double value) const {
  if (!logarithmic) return (value - low) / (high - low);
  return (std::log(std::max(value, low)) - std::log(low)) / (std::log(high) - std::log(low));
}

std::vector<Axis::Tick> Axis::ticks(double most) const {
  if (!std::isfinite(high - low)) return {};
  std::vector<Tick> found = logarithmic ? powers_of_ten(*this, most) : round_steps(*this, most);
  std::erase_if(found, [&](const Tick& tick) {
    return tick.value < limits.least - (1e-9 * std::abs(limits.least)) ||
           tick.value > limits.most + (1e-9 * std::abs(limits.most));
  });
  return found;
}

std::string Axis::heading() const {
  if (logarithmic) return title + " (log scale)";
  return unit == Unit::kPlain ? title : text("{} ({})", title, multiple_of_ticks(*this).name);
}

}  // namespace starling::reporting
