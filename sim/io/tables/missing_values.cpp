#include "sim/io/tables/missing_values.h"

#include <algorithm>
#include <array>

#include "sim/io/strings.h"

namespace starling {

bool means_missing(std::string_view cell) {
  static constexpr auto kWords = std::to_array<std::string_view>(
      {"", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "\\n", "?"});
  if (!cell.empty() && cell.front() >= '0' && cell.front() <= '9') return false;
  return std::ranges::count(kWords, lower_case(trimmed(cell))) > 0 ||
         starts_with_spreadsheet_error(cell);
}

bool is_lost_name(std::string_view cell) {
  if (cell == "Na" || cell == "Nan") return false;
  return means_missing(cell) || cell == "None" || cell == "NaT" || cell == "-";
}

bool starts_with_spreadsheet_error(std::string_view string) {
  constexpr std::array kErrors{"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",  "#NAME?",
                               "#NUM!", "#NULL!",  "#SPILL!", "#CALC!", "#ERROR!"};
  return std::ranges::any_of(kErrors, [&](const char* error) { return string.starts_with(error); });
}

}  // namespace starling
