#pragma once

#include "experiments/report/charts/sheet.h"
#include "experiments/report/page_parts.h"
#include "experiments/report/selection.h"

namespace starling::reporting {

struct Figure {
  std::string file;  ///< Without ".svg".
  std::string title;
  std::string svg;  ///< Empty if the study has no data for it.
};

using Figures = std::vector<Figure>;

/// Scores against time, bytes, energy and privacy.
Figures score_figures(const Selection& selection);
/// The paired differences of the main score.
Figure difference_figure(const Selection& selection, const std::vector<Difference>& differences);
/// How scores vary over devices.
Figures device_figures(const Selection& selection);
/// Where contacts, time, energy and bytes went.
Figures cost_figures(const Selection& selection);
/// The partition and the contacts, which are the same whatever is learned.
Figures world_figures(const Selection& selection);

// What those have in common.

/// A column's name as the start of a title, such as "Personal accuracy" or "MSE".
std::string heading_of(std::string metric);

/// Logarithmic for an error that spans orders of magnitude.
Axis score_axis(const Selection& selection, const std::string& metric);

/// The personal score that the study has, unless it is the main one.
std::optional<std::string> personal_metric(const Selection& selection);

/// A frame whose notes name every setting and run that the figure leaves out. `drawn` has the
/// indexes of the series that it has, and `lacking` says what the others have not.
Frame frame_for(const Selection& selection, const std::string& title,
                const std::set<std::size_t>& drawn, std::string_view lacking);

template <class Item>
std::set<std::size_t> indexes_in(const std::vector<Item>& items) {
  std::set<std::size_t> indexes;
  for (const Item& item : items) indexes.insert(item.series.index);
  return indexes;
}

}  // namespace starling::reporting
