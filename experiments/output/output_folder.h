#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace starling {

/// The folder of a study's or a run's results. A ledger in it lists each file before Starling
/// writes it, so that `--force` removes only those, and a lock on the ledger keeps a second process
/// out.
class OutputFolder {
 public:
  static constexpr const char* kLedger = ".starling-files";
  enum class IfUsed : std::uint8_t { kRefuse, kReplace, kKeep };

  /// Throws an InputError, and changes nothing, if it would have to overwrite results that it may
  /// not, or anything that Starling did not write.
  OutputFolder(std::filesystem::path path, IfUsed if_used);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// All that the ledger lists, whether or not it was then written.
  const std::set<std::string>& claimed() const { return own_; }
  /// Enters a file in the ledger, makes its folder, and returns its whole path.
  std::string claim(const std::string& relative_path);

 private:
  void take_over(IfUsed if_used);

  std::filesystem::path path_;
  int ledger_ = -1;
  std::set<std::string> own_;
};

}  // namespace starling
