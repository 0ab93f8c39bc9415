#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace starling {

/// Whether a file or folder is one that a system or a tool keeps for itself, such as .git,
/// Thumbs.db or Spark's _SUCCESS.
bool is_hidden_name(const std::string& name);

/// Whether a name says how its file is used, as `test` does.
using NameMatters = std::function<bool(const std::string&)>;

/// The files in a folder and below it, in order and relative to it, also behind symbolic links. A
/// link that leads nowhere is an InputError. One to its neighbour is a second name, and the two are
/// listed once: as the neighbour, or under whichever names matter.
std::vector<std::filesystem::path> files_in_folder(const std::string& path,
                                                   const NameMatters& matters = nullptr);

}  // namespace starling
