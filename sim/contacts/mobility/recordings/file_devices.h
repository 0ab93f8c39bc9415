#pragma once

#include <string>
#include <vector>

#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/settings/settings.h"

namespace starling {

/// A file's folders, without those that all files share, and then its name less the extension.
using FileLevels = std::vector<std::string>;

/// The key `layout`, for a folder of positions.
Parameter positions_layout_parameter();

/// Gathers the fixes of each file that names no device, which so far stand under its levels joined
/// by slashes, under the device whose file it is.
void name_devices_by_files(RawFixes& fixes, const std::vector<FileLevels>& files,
                           const Settings& settings);

}  // namespace starling
