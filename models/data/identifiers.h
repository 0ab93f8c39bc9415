#pragma once

#include "models/data/raw_examples.h"

namespace starling {

// A model that is given row numbers or ids learns the order of the file, and scores well on noise.

/// Whether this is what pandas or R calls the column of row numbers that it adds to a table.
bool names_row_numbers(const std::string& column);

/// Warns of the features of a table whose names or values are those of row numbers or ids.
void warn_of_identifiers(const RawData& raw, const std::string& source);

}  // namespace starling
