#include "sim/contacts/device_cells.h"

#include "sim/io/strings.h"
#include "sim/io/tables/missing_values.h"

namespace starling {
namespace {

/// A spreadsheet shows and saves a number of 12 digits or more as 1.23457E+11.
bool is_rounded_id(const std::string& cell) {
  const std::size_t exponent = cell.find("E+");
  return exponent <= 7 && parse_number(cell).value_or(0) >= 1e11;
}

/// Empty if the cell is a sound name.
std::string fault_of_name(const std::string& cell) {
  if (cell.empty()) return "a device id is empty";
  if (is_lost_name(cell))
    return text(
        "the device id {} stands for a missing value; remove the row, or if that is its "
        "name, rename the device",
        quote(cell));
  if (is_rounded_id(cell))
    return text(
        "the device id {} was rounded by a spreadsheet, so several devices may share it; "
        "save the ids as text",
        quote(cell));
  return "";
}

}  // namespace

int device_in_cell(DeviceNames& names, const std::string& cell, const Location& where) {
  if (const std::string fault = fault_of_name(cell); !fault.empty()) throw InputError(where, fault);
  return names.index_of(cell);
}

int device_in_cell(DeviceNames& names, const std::string& cell, const TableReader& row) {
  return fault_of_name(cell).empty() ? names.index_of(cell)
                                     : device_in_cell(names, cell, row.where());
}

}  // namespace starling
