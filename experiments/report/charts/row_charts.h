#pragma once

#include <array>

#include "experiments/report/charts/series.h"
#include "experiments/report/charts/sheet.h"

// Charts with a named row for each item, under the heading of its panel. Each gives a whole SVG, or
// nothing if there is nothing to draw. The axis takes its range from the data, which must be
// finite.

namespace starling::reporting {

struct Bar {
  Series series;
  std::map<std::string, double> parts;
};

/// A part of the bars, in the order in which they are drawn.
struct BarPart {
  std::string name;
  std::string colour;
};

/// Parts that add up to a whole lie end to end. Parts that overlap lie side by side.
enum class BarLayout : std::uint8_t { kEndToEnd, kSideBySide };

std::string bar_chart(const Frame& frame, Axis x, const std::vector<Bar>& bars,
                      const std::vector<BarPart>& parts, BarLayout layout);

struct Spread {
  Series series;
  std::array<double, 5> quantiles{};  ///< Least, quartiles and most.
};

std::string box_chart(const Frame& frame, Axis x, const std::vector<Spread>& spreads);

struct Interval {
  Series series;
  Estimate estimate;
};

/// Means with their intervals, beside a line at zero.
std::string interval_chart(const Frame& frame, Axis x, const std::vector<Interval>& intervals);

}  // namespace starling::reporting
