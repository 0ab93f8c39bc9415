#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace starling {

/// A temporary folder that goes away with the object.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string path(const std::string& name = "") const { return folder_ / name; }
  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path folder_;
};

std::string contents(const std::string& path);
std::string gzipped(std::string_view bytes);

/// A path within the source tree.
std::string source_path(const std::string& name);
/// A path within the folder of public sample files; empty if STARLING_SAMPLES is not set.
std::string sample_path(const std::string& name);

#define STARLING_NEED_SAMPLES() \
  if (sample_path("").empty()) GTEST_SKIP() << "STARLING_SAMPLES does not name the sample files"

}  // namespace starling
