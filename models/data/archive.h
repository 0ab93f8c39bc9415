#pragma once

#include <functional>
#include <map>
#include <string>

namespace starling {

/// For each file's path, a function that reads it.
using FileReaders = std::map<std::string, std::function<std::string()>>;

/// The files in a zip or tar archive. Reading one of more than `limit` bytes is an InputError.
FileReaders files_in_archive(std::string bytes, const std::string& source, std::size_t limit);

}  // namespace starling
