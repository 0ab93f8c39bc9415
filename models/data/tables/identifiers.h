#pragma once

#include "models/data/raw_examples.h"

namespace starling {

// A model that is given row numbers or ids learns the order of the file, and scores well on noise.

/// Whether this is what pandas or R calls the column of row numbers that it adds to a table.
bool names_row_numbers(const std::string& column);

/// `features`, for formats whose columns have no names.
Parameter all_features_parameter();

/// Refuses the features of a table whose names or values are those of row numbers or ids. In an
/// array, where a column has no name, it must also tell the targets apart.
void refuse_identifiers(const RawData& raw, const std::string& source);

}  // namespace starling
