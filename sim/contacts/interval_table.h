#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/contacts/contacts.h"

namespace starling {

/// A trace as its file has it: the rows' devices are indices into `names`.
struct RawTrace {
  std::vector<std::string> names;
  std::vector<Encounter> rows;
};

struct IntervalFormat {
  std::vector<std::string> columns;  ///< Empty: find them in a header.
  Time time_unit = kSecond;
};

/// Reads delimited text with one contact a row. `source` names it in errors.
RawTrace read_interval_table(std::string_view content, const std::string& source,
                             const IntervalFormat& format);

/// Whether `columns` names both devices, a start, and an end or a duration, each once.
bool are_complete_columns(const std::vector<std::string>& columns);

}  // namespace starling
