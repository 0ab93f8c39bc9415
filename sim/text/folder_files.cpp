#include "models/data/folder_files.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <vector>
#include "sim/errors.h"
#include "sim/log.h"
#include "sim/text/files.h"
#include "sim/text/strings.h"

namespace starling {
namespace {

class FolderWalk {
 public:
  FolderWalk(std::filesystem::path root, std::size_t limit)
      : root_(std::move(root)), limit_(limit) {}

  FileReaders files() && {
    walk(root_, false);
    return std::move(files_);
  }

 private:
  void walk(const std::filesystem::path& folder, bool is_hidden) {
    open_.push_back(std::filesystem::canonical(folder));
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const bool hides = is_hidden || is_hidden_name(entry.path().filename());
      std::error_code ignored;
      if (entry.is_regular_file(ignored)) {
        files_[entry.path().lexically_relative(root_)].read =
            [file = entry.path(), limit = limit_] { return read_bytes(file, limit); };
      } else if (entry.is_symlink() ? !hides && leads_on(entry.path()) : entry.is_directory()) {
        walk(entry.path(), hides);
      }
    }
    open_.pop_back();
  }

  /// Whether a link leads to a folder, and not back to one that the walk is in.
  bool leads_on(const std::filesystem::path& link) const {
    std::error_code error;
    const std::filesystem::path target = std::filesystem::canonical(link, error);
    if (error) {
      throw InputError({link},
                       text("this is a link to {}, which cannot be opened ({}); mend or "
                            "remove it",
                            quote(std::filesystem::read_symlink(link).string()), error.message()));
    }
    const auto is_in_target = [&](const std::filesystem::path& folder) {
      return std::ranges::mismatch(target, folder).in1 == target.end();
    };
    if (std::ranges::none_of(open_, is_in_target)) return std::filesystem::is_directory(target);
    log_info(link.string() + ": this link leads back to a folder that it is in, and is left out");
    return false;
  }

  std::filesystem::path root_;
  std::size_t limit_;
  std::vector<std::filesystem::path> open_;
  FileReaders files_;
};

}  // namespace

bool is_hidden_name(const std::string& name) {
  static const std::set<std::string> names{"Thumbs.db", "desktop.ini",      "_SUCCESS",
                                           "_metadata", "_common_metadata", "_temporary"};
  return (name.starts_with('.') && name != "." && name != "..") || names.contains(name) ||
         name.starts_with("_committed_") || name.starts_with("_started_");
}

FileReaders files_in_folder(const std::string& path, std::size_t limit) {
  try {
    return FolderWalk(path, limit).files();
  } catch (const std::filesystem::filesystem_error& error) {
    throw InputError({error.path1().empty() ? path : error.path1().string()},
                     "cannot list this folder: " + error.code().message());
  }
}

}  // namespace starling
