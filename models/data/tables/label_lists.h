#pragma once

#include "models/data/raw_examples.h"

namespace starling {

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
