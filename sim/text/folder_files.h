#pragma once

#include "models/data/archive.h"

namespace starling {

/// Whether a file or folder is one that a system or a tool keeps for itself, such as .git,
/// Thumbs.db or Spark's _SUCCESS.
bool is_hidden_name(const std::string& name);

/// The files in a folder and below it, also behind symbolic links. A link that leads nowhere is an
/// InputError, as is reading a file of more than `limit` bytes.
FileReaders files_in_folder(const std::string& path, std::size_t limit);

}  // namespace starling
