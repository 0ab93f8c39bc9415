#pragma once

#include <string_view>

namespace starling {

/// Whether a cell is what R, pandas, a database or a spreadsheet writes in place of a value.
bool means_missing(std::string_view cell);
/// The same for a device's name. Na and Nan are people's names, and None is only a label's.
bool is_lost_name(std::string_view cell);

/// Such as #N/A or #REF!.
bool starts_with_spreadsheet_error(std::string_view string);

}  // namespace starling
