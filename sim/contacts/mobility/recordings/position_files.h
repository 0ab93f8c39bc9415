#pragma once

#include <string>

#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/settings/settings.h"

namespace starling {

/// Reads the table of positions at the settings' `path`, or the tables of a folder. Where those
/// name no device, each file or subfolder is one. `hash` becomes the SHA-256 of what was read.
RawFixes read_position_files(const Settings& settings, std::string& hash);

}  // namespace starling
