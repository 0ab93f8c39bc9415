#pragma once

#include "models/data/raw_examples.h"

namespace starling {

/// Moves a share of each user's examples, or else of each label's, from raw.train to raw.test. The
/// draw is the same for every seed.
void split_off_test(RawData& raw, double share);

/// Puts the examples of raw.validation after those of raw.train, and says how many they are. With
/// no test examples they become those instead, and a share in `validation` takes their place.
std::int64_t place_given_validation(RawData& raw, const Settings& settings,
                                    const std::string& source);

}  // namespace starling
