#pragma once

#include "experiments/output/comparison.h"
#include "experiments/report/charts.h"

namespace starling {

struct Figure {
  std::string file;  ///< Without ".svg".
  std::string title;
  std::string caption;
  std::string svg;
};

/// A setting with its place in the figures.
struct Plotted {
  Series series;
  const Comparison* setting = nullptr;
};

/// In the sweep's order. Of more than 8 it is by accuracy, and only the best 8 are shown at first.
std::vector<Plotted> choose_series(const StoredStudy& study,
                                   const std::vector<Comparison>& comparisons);

/// Every figure; one that the study has no data for has no SVG.
std::vector<Figure> make_figures(const StoredStudy& study, const std::vector<Plotted>& plotted);

}  // namespace starling
