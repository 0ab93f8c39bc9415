#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/contacts/traces/trace_table.h"

namespace starling {

struct PositionFormat {
  std::vector<std::string> columns;  ///< Empty: find them in a header.
  Time time_unit = kSecond;
  DateOrder date_order = DateOrder::kUnknown;
  /// For one file of several: the names in its path, which say whose it is unless a column does.
  std::vector<std::string> own_names;
  bool warns_of_title = true;
};

/// Reads the parameters `columns`, `time_unit` and `date_order`.
PositionFormat read_position_format(const Settings& settings, bool is_folder);

/// Reads delimited text with one device's position at one time in each row.
RawFixes read_position_table(std::string_view content, const std::string& source,
                             const PositionFormat& format);
/// The same for one of several tables, which may have no rows.
RawFixes read_position_rows(std::string_view content, const std::string& source,
                            const PositionFormat& format, TableClock& clock);

}  // namespace starling
