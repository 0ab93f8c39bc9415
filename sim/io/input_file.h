#pragma once

#include <string>
#include "sim/settings/settings.h"

namespace starling {

/// A text file that a config names, as decode_text() gives it under the key `encoding`.
struct InputFile {
  static constexpr std::size_t kMostBytes = std::size_t{4} << 30U;

  /// A file that cannot be read is reported at the parameter's line.
  InputFile(const Settings& settings, std::string_view key);
  /// One `file` of the folder that the key names.
  InputFile(const Settings& settings, std::string_view key, std::string file);

  std::string path;
  std::string sha256;
  std::string content;
};

}  // namespace starling
