#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace starling {

/// The folder of a study's results. A ledger in it lists each file before Starling writes it, so
/// that `--force` removes only those, and a lock on the ledger keeps a second process out.
class OutputFolder {
 public:
  /// Throws an InputError, and changes nothing, if it would have to overwrite anything without
  /// `force`, or anything that Starling did not write.
  OutputFolder(std::filesystem::path path, bool force);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// Enters a file in the ledger, makes its folder, and returns its whole path.
  std::string claim(const std::string& relative_path);

 private:
  void take_over(bool force);
  void remove_own(const std::set<std::string>& files) const;

  std::filesystem::path path_;
  int ledger_ = -1;
};

}  // namespace starling
