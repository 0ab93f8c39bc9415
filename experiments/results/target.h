#pragma once

#include "experiments/results/comparison.h"

namespace starling {

/// Nine tenths of the way from the start to the final score of the best setting's worst seed, or
/// nothing if that setting has hardly learned. The settings must have their scores.
std::optional<double> default_target(const std::vector<Comparison>& settings);

/// Fills in how many of the setting's runs reach its target, and what they spend until then.
void measure_way_to_target(Comparison& setting);

}  // namespace starling
