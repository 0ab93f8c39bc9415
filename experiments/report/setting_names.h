#pragma once

#include "experiments/report/charts/series.h"
#include "experiments/results/comparison.h"

namespace starling::reporting {

/// A name and a style for each setting. They come from the whole study, so that showing a part of
/// it changes neither. `keys` are the swept keys without `seed`.
std::vector<Series> named_series(const std::vector<std::string>& keys,
                                 const std::vector<Comparison>& comparisons,
                                 const std::optional<std::string>& facet);

}  // namespace starling::reporting
