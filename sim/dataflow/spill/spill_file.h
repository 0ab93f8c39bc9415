#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "sim/dataflow/op.h"

namespace starling {

/// A scratch file of byte strings. It has no name, so it goes when the process does, however that
/// ends. What goes wrong is a std::runtime_error that names the folder.
class SpillFile {
 public:
  struct Extent {
    std::int64_t start = 0;
    std::size_t length = 0;
  };

  /// It makes the folder if there is none.
  explicit SpillFile(std::string folder);
  ~SpillFile();
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;

  Extent write(std::string_view bytes);
  std::string read(Extent extent) const;
  /// A later string of the same length takes its place. A run has few lengths.
  void release(Extent extent) { free_[extent.length].push_back(extent.start); }

 private:
  [[noreturn]] void fail(const char* doing, int error) const;

  std::string folder_;
  int descriptor_ = -1;
  std::int64_t end_ = 0;
  std::unordered_map<std::size_t, std::vector<std::int64_t>> free_;
};

/// Gives the values of `inner`, but keeps only `most_bytes` of them in memory between ops. Those
/// that were used longest ago wait in a file in `folder`.
std::unique_ptr<Backend> make_spilling_backend(std::unique_ptr<Backend> inner,
                                               const std::string& folder, std::int64_t most_bytes);

}  // namespace starling
