#pragma once

#include "experiments/report/charts/series.h"
#include "experiments/report/charts/sheet.h"

// Charts with two axes. Each gives a whole SVG, or nothing if there is nothing to draw. Axes take
// their ranges from the data, which must be finite.

namespace starling::reporting {

struct CurvePoint {
  double x = 0, y = 0, low = 0, high = 0;
};

struct Curve {
  Series series;
  std::vector<CurvePoint> points;
  std::vector<std::pair<double, double>> dots;  ///< The single values that the points sum up.
};

/// Lines with bands from `low` to `high`.
std::string curve_chart(const Frame& frame, Axis x, Axis y, const std::vector<Curve>& curves);
/// Lines over their dots.
std::string scatter_chart(const Frame& frame, Axis x, Axis y, const std::vector<Curve>& curves);
/// Each curve is one point. A line joins those that no other of the panel beats in both directions.
std::string frontier_chart(const Frame& frame, Axis x, Axis y, const std::vector<Curve>& curves,
                           bool higher_is_better);

/// Counts by column and row, both numbered from 0.
using Grid = std::map<std::pair<int, int>, double>;

/// There is a grid for each panel. `counted` names what the shades stand for.
std::string heat_map(const Frame& frame, Axis x, Axis y, const std::string& counted,
                     const std::vector<Grid>& grids);

struct Bin {
  double start = 0, end = 0, count = 0;

  bool operator==(const Bin&) const = default;
};

/// There is a list of bins for each panel.
std::string histogram(const Frame& frame, Axis x, Axis y,
                      const std::vector<std::vector<Bin>>& panels);

}  // namespace starling::reporting
