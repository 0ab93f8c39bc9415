#pragma once

#include <string>
#include <vector>

namespace starling {

/// What the Python package brings along, where the program would look beside itself or where it was
/// built. It is set once, before anything runs.
struct PackageFiles {
  static inline std::string certificates;
  static inline std::vector<std::string> parquet_decoder;  ///< A command.
};

}  // namespace starling
