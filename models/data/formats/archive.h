#pragma once

#include <functional>
#include <map>
#include <string>

namespace starling {

struct FileReader {
  std::function<std::string()> read;
  int place_in_archive = 0;
};

/// By each file's path.
using FileReaders = std::map<std::string, FileReader>;

/// The files in a zip or tar archive. Reading one of more than `limit` bytes is an InputError.
FileReaders files_in_archive(std::string bytes, const std::string& source, std::size_t limit);

}  // namespace starling
