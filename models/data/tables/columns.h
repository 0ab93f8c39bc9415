#pragma once

#include "models/data/raw_examples.h"

namespace starling {

/// Fills in a table's missing numbers and encodes its categories, in both splits. Every constant
/// comes from the `learning` examples of raw.train alone, and is kept in raw.description.
/// `is_scaled` is as for RawExamples::add_number.
void encode_columns(RawData& raw, const ExampleIds& learning, bool is_scaled,
                    const std::string& source);

// A model that is given row numbers or ids learns the order of the file, and scores well on noise.

/// Whether this is what pandas or R calls the column of row numbers that it adds to a table.
bool names_row_numbers(const std::string& column);

/// `features`, for formats whose columns have no names.
Parameter all_features_parameter();

/// Refuses the features of a table whose names or values are those of row numbers or ids. In an
/// array, where a column has no name, it must also tell the targets apart.
void refuse_identifiers(const RawData& raw, const std::string& source);

// Multi-label examples whose labels stand in one column.

/// The names in a cell such as `a|b`, `a, b`, `['a', 'b']` or `[1 4]`. Any of `separators` divides
/// them, and so do spaces within brackets that have none of those.
std::vector<std::string> split_label_list(std::string_view cell, std::string_view separators);

/// If all lists are equally long and hold only 0 and 1, they become the targets as they are.
bool take_lists_as_indicators(RawData& raw);

/// Gives each example `count` targets, with 1 at the `ids` of its list.
void take_lists_as_sets(RawData& raw, const std::vector<Label>& ids, int count,
                        const std::string& source);

}  // namespace starling
