#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace starling {

/// Bytes, and whatever keeps them in memory.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  static SharedBytes of(std::string bytes);
};

/// Maps a file read-only, so that processes share one copy. Empty if it cannot be read.
SharedBytes map_file(const std::string& path);

}  // namespace starling
