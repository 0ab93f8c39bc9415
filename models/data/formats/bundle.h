#pragma once

#include <string>
#include <vector>

#include "models/data/formats/archive.h"

namespace starling {

/// Named files in a folder, a zip archive or a tar archive; or one plain file. Any may be gzipped.
class Bundle {
 public:
  static constexpr std::size_t kMostBytes = std::size_t{16} << 30U;

  explicit Bundle(const std::string& path);
  /// `source` names the bytes in errors.
  Bundle(std::string bytes, std::string source);
  /// As if these were the files of a folder. Their names are those of users, and never a split's.
  Bundle(FileReaders members, std::string source)
      : source_(std::move(source)), members_(std::move(members)), names_splits_(false) {}

  const std::string& source() const { return source_; }
  /// Whether a name such as test.csv says which split a file is of.
  bool names_splits() const { return names_splits_; }
  /// If this is a folder, forgets the files in it that are the test examples at `test_path`.
  void leave_out(const std::string& test_path);
  bool has_left_out_test() const { return has_left_out_test_; }
  /// In order. Hidden files and folders are left out.
  std::vector<std::string> names() const;
  /// What all the names start with, up to a slash. Archiving a folder puts its name there.
  std::string common_folder() const;
  /// Those whose lower-case name, without its folder, holds all of `parts`.
  std::vector<std::string> matching(const std::vector<std::string>& parts) const;
  /// How errors name a member.
  std::string place_of(const std::string& name) const {
    return name.empty() ? source_ : source_ + "/" + name;
  }
  std::string read(const std::string& name);
  /// The same, but a plain file is mapped into memory, and may be of any size.
  SharedBytes map(const std::string& name);
  /// A file that the member which was read last names. It counts in that member's hash.
  std::string read_outside(const std::string& path);
  /// Unpacks these now, so that each can be read once, in any order. Going back in an archive
  /// otherwise starts again from its first file.
  void read_ahead(std::vector<std::string> names);
  /// Leaves one hash of the names and contents of all that was read, for data in many files.
  void merge_hashes();

  /// The SHA-256 of each member that was read, in that order.
  const std::vector<std::pair<std::string, std::string>>& hashes() const { return hashes_; }

 private:
  void open_bytes(std::string bytes);

  std::string source_;
  bool is_archive_ = false;
  FileReaders members_;
  bool names_splits_ = true;
  bool has_left_out_test_ = false;
  std::vector<std::pair<std::string, std::string>> hashes_;
};

}  // namespace starling
