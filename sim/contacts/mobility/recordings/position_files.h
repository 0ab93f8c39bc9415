#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sim/contacts/mobility/recordings/fixes.h"
#include "sim/io/byte_stream.h"
#include "sim/settings/settings.h"

namespace starling {

/// Reads the table of positions at the settings' `path`, or the tables of a folder. Where those
/// name no device, each file or subfolder is one. `hash` becomes the SHA-256 of what was read.
RawFixes read_position_files(const Settings& settings, std::string& hash);

inline constexpr std::size_t kMostSumoBytes = std::size_t{64} << 30U;

/// Hands each piece of a file, in order, to its argument.
using PieceSource = std::function<void(const TakePiece&)>;

/// Reads the vehicles and persons of SUMO's floating-car XML. It holds one piece at a time.
RawFixes read_sumo(const std::string& source, const PieceSource& pieces);

/// A file's folders, without those that all files share, and then its name less the extension.
using FileLevels = std::vector<std::string>;

/// The key `layout`, for a folder of positions.
Parameter positions_layout_parameter();

/// Gathers the fixes of each file that names no device, which so far stand under its levels joined
/// by slashes, under the device whose file it is.
void name_devices_by_files(RawFixes& fixes, const std::vector<FileLevels>& files,
                           const Settings& settings);

}  // namespace starling
