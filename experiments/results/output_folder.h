#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace starling {

/// What is about to be done with a folder.
struct FolderUse {
  std::vector<std::string> writes{"summary.csv"};  ///< Files in it that may be written or removed.
  std::set<std::string> reads;                     ///< Files or folders anywhere.
};

/// The folder of a study's or a run's results. A ledger in it lists each file before Starling
/// writes it, so that `--force` removes only those, and a lock on the ledger keeps a second process
/// out.
class OutputFolder {
 public:
  static constexpr const char* kLedger = ".starling-files";
  enum class IfUsed : std::uint8_t { kRefuse, kReplace, kKeep };

  /// Throws an InputError, and changes nothing, if it would have to overwrite results that it may
  /// not, anything that Starling did not write, or an input.
  OutputFolder(std::filesystem::path path, IfUsed if_used, const FolderUse& use = {});
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// All that the ledger lists, whether or not it was then written.
  const std::set<std::string>& claimed() const { return own_; }
  /// Enters a file in the ledger, makes its folder, and returns its whole path.
  std::string claim(const std::string& relative_path);
  /// Enters the ledger of a folder within, whose files then count as this one's. Returns its path.
  std::string claim_folder(const std::string& relative_path);
  /// Removes a result that is out of date, but never a user's file of the same name.
  void remove_if_own(const std::string& relative_path) const;

 private:
  void take_over(IfUsed if_used, const FolderUse& use);

  std::filesystem::path path_;
  int ledger_ = -1;
  std::set<std::string> own_;
};

}  // namespace starling
