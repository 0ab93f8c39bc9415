#pragma once

#include <functional>
#include <map>
#include <string>
#include "models/data/formats/mapped_file.h"

namespace starling {

struct FileReader {
  std::function<std::string()> read;
  int place_in_archive = 0;
  /// If set, it gives the same bytes without a copy, or none if it cannot.
  std::function<SharedBytes()> map;
};

/// By each file's path.
using FileReaders = std::map<std::string, FileReader>;

/// The files in a zip or tar archive. Reading one of more than `limit` bytes is an InputError.
FileReaders files_in_archive(std::string bytes, const std::string& source, std::size_t limit);

}  // namespace starling
