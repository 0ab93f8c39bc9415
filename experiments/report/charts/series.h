#pragma once

#include "experiments/report/charts/styles.h"

namespace starling::reporting {

/// One setting of the sweep, in any chart.
struct Series {
  std::string name;
  std::string label;  ///< The name without what its panel's heading says.
  std::string strategy;
  std::string variant;  ///< The label without the strategy.
  Style style;
  std::size_t index = 0;  ///< Ties its marks to the page's switches.
  std::size_t panel = 0;
  bool shown = true;  ///< One that is not has only hidden curves, which the page can switch on.
};

}  // namespace starling::reporting
