#pragma once

#include <string>
#include <vector>

#include "sim/contacts/interval_table.h"
#include "sim/text/table_reader.h"

namespace starling {

// Warnings about a trace that reads, but perhaps not as its author meant. They change nothing.

/// For a file that is taken to have its format's usual `columns`. The next row is the first.
void doubt_column_order(TableReader rows, const std::vector<std::string>& columns);
void doubt_device_names(const RawTrace& trace, const std::string& source);
void doubt_time_unit(const RawTrace& trace, const std::string& source);

}  // namespace starling
