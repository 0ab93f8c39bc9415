#pragma once

#include <string>
#include <vector>

#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/contacts/traces/interval_table.h"
#include "sim/io/tables/table_reader.h"

namespace starling {

// These refuse a file that reads, but likely not as its author meant, and say how to settle it.

/// For a file that is taken to have its format's usual `columns`. The next row is the first.
void doubt_column_order(TableReader rows, const std::vector<std::string>& columns);
/// For times that are taken to be in seconds, since nothing gives their unit.
void doubt_time_unit(const RawTrace& trace, const std::string& source);
void doubt_time_unit(const RawFixes& fixes);

/// The key that settles any doubt about names.
Parameter exact_names_parameter();
/// For the file at the settings' `path`. `uses` counts the rows that have the name at an index.
void doubt_device_names(const Settings& settings, const DeviceNames& names,
                        const std::function<std::int64_t(int)>& uses);
void doubt_device_names(const Settings& settings, const RawTrace& trace);

}  // namespace starling
