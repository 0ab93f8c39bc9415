#pragma once

#include "models/data/raw_examples.h"

namespace starling {

/// Moves a share of each user's examples, or else of each label's, from raw.train to raw.test. The
/// draw is the same for every seed.
void split_off_test(RawData& raw, double share);

/// The examples of each label that `validation` holds out. The draw is the same for every seed.
std::vector<ExampleIds> draw_validation(std::vector<ExampleIds> by_label, double share);

}  // namespace starling
