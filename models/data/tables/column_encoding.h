#pragma once

#include "models/data/raw_examples.h"

namespace starling {

/// Fills in a table's missing numbers and encodes its categories, in both splits. Every constant
/// comes from the `learning` examples of raw.train alone, and is kept in raw.description.
/// `is_scaled` is as for RawExamples::add_number.
void encode_columns(RawData& raw, const ExampleIds& learning, bool is_scaled,
                    const std::string& source);

}  // namespace starling
