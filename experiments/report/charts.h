#pragma once

#include <array>
#include <map>
#include "experiments/report/svg.h"

namespace starling {

/// One setting of the sweep, in any chart.
struct Series {
  std::string name;
  std::size_t index = 0;  ///< Decides its colour.
  bool shown = true;      ///< At first; the page can switch it.
};

struct CurvePoint {
  double x = 0, y = 0, low = 0, high = 0;
};

struct Curve {
  Series series;
  std::vector<CurvePoint> points;
};

struct Bar {
  Series series;
  std::map<std::string, double> parts;
};

struct Range5 {
  Series series;
  std::array<double, 5> quantiles;  ///< Least, quartiles and most.
};

// Each gives a whole SVG, or nothing if there is nothing to draw. Axes take their ranges from the
// data.

std::string curve_chart(const std::string& title, Axis x, Axis y, const std::vector<Curve>& curves);
/// Each curve is one point. A line joins those that no other beats in both directions.
std::string frontier_chart(const std::string& title, Axis x, Axis y,
                           const std::vector<Curve>& curves, bool higher_is_better);
std::string bar_chart(const std::string& title, Axis x, const std::vector<Bar>& bars);
std::string range_chart(const std::string& title, Axis x, const std::vector<Range5>& ranges);
/// Counts by column and row, both numbered from 0.
std::string grid_chart(const std::string& title, Axis x, Axis y,
                       const std::map<std::pair<int, int>, double>& counts);
/// `points` are the bins' starts with their counts.
std::string histogram(const std::string& title, Axis x, Axis y,
                      const std::vector<CurvePoint>& points, double width);

}  // namespace starling
