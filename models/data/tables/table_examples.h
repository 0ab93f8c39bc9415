#pragma once

#include "models/data/raw_examples.h"
#include "models/data/tables/example_table.h"

namespace starling {

/// The keys that every format of table has.
Schema table_parameters();

/// Spells a table's one label column as text, even if it is a number, as a run's id expects.
void resolve_label_column(Settings& settings);

/// The name, or the number from 1, of the first column that `label` gives.
std::string first_label_column(const Settings& settings);

/// Adds the examples of one file. `own_user` stands in if there is no device column.
void read_table(ExampleTable& table, const std::string& source,
                const std::optional<std::string>& own_user, const Settings& settings, RawData& data,
                RawExamples& into);

}  // namespace starling
