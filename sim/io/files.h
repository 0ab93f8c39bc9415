#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "sim/settings/settings.h"

namespace starling {

/// A file's bytes, unzipped if it is gzip. More than `limit` bytes is an InputError.
std::string read_bytes(const std::string& path, std::size_t limit);

/// The same for bytes that are in memory. `path` names them in errors.
std::string unzipped(std::string bytes, const std::string& path, std::size_t limit);

/// Writes beside `path` and renames, so that readers see the whole file or none.
/// Writers that may race for one path each give a `tag` of their own.
void write_whole(const std::string& path, std::string_view content, const std::string& tag = "");

/// SHA-256 in lower-case hexadecimal.
std::string sha256(std::string_view bytes);
/// The same for a file as it is stored, which is never in memory as a whole.
std::string sha256_of_file(const std::string& path);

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
