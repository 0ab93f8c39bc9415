#pragma once

#include <string>

#include "sim/contacts/contacts.h"
#include "sim/contacts/device_names.h"
#include "sim/io/tables/table_reader.h"

namespace starling {

/// The index of the device that a cell names. A cell that lost its name is an InputError.
int device_in_cell(DeviceNames& names, const std::string& cell, const Location& where);
/// The same at a reader's row, whose place is looked up only for an error.
int device_in_cell(DeviceNames& names, const std::string& cell, const TableReader& row);

}  // namespace starling
