#include "sim/io/folder_files.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <vector>
#include "sim/base/errors.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

class FolderWalk {
 public:
  FolderWalk(std::filesystem::path root, NameMatters matters)
      : root_(std::move(root)), matters_(std::move(matters)) {}

  std::vector<std::filesystem::path> files() && {
    walk(root_, false);
    std::ranges::sort(files_);
    return std::move(files_);
  }

 private:
  using Entries = std::vector<std::filesystem::directory_entry>;

  void walk(const std::filesystem::path& folder, bool is_hidden) {
    open_.push_back(std::filesystem::canonical(folder));
    const Entries entries(std::filesystem::directory_iterator(folder), {});
    const std::set<std::string> doubles =
        is_hidden ? std::set<std::string>() : second_names(entries);
    for (const auto& entry : entries) {
      if (doubles.contains(entry.path().filename())) continue;
      const bool hides = is_hidden || is_hidden_name(entry.path().filename());
      std::error_code ignored;
      if (entry.is_regular_file(ignored)) {
        files_.push_back(entry.path().lexically_relative(root_));
      } else if (entry.is_symlink() ? !hides && leads_on(entry.path()) : entry.is_directory()) {
        walk(entry.path(), hides);
      }
    }
    open_.pop_back();
  }

  /// Those of the folder that is being walked, such as `latest` for a link to `2024`.
  std::set<std::string> second_names(const Entries& entries) const {
    std::set<std::string> names;
    for (const auto& entry : entries) {
      if (!entry.is_symlink()) continue;
      std::error_code error;
      const std::filesystem::path target = std::filesystem::canonical(entry.path(), error);
      std::string left_out = entry.path().filename();
      std::string kept = target.filename();
      if (error || target.parent_path() != open_.back() || is_hidden_name(left_out) ||
          is_hidden_name(kept))
        continue;
      if (matters_ && matters_(left_out)) std::swap(left_out, kept);
      if (matters_ && matters_(left_out)) continue;
      log_info_once(text("{}: {} and {} are one, through a link, and are read once, as the first",
                         entry.path().parent_path().string(), quote(kept), quote(left_out)));
      names.insert(left_out);
    }
    return names;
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
  NameMatters matters_;
  std::vector<std::filesystem::path> open_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace

bool is_hidden_name(const std::string& name) {
  static const std::set<std::string> names{"Thumbs.db", "desktop.ini",      "_SUCCESS",
                                           "_metadata", "_common_metadata", "_temporary"};
  return (name.starts_with('.') && name != "." && name != "..") || names.contains(name) ||
         name.starts_with("_committed_") || name.starts_with("_started_");
}

std::vector<std::filesystem::path> files_in_folder(const std::string& path,
                                                   const NameMatters& matters) {
  try {
    return FolderWalk(path, matters).files();
  } catch (const std::filesystem::filesystem_error& error) {
    throw InputError({error.path1().empty() ? path : error.path1().string()},
                     "cannot list this folder: " + error.code().message());
  }
}

}  // namespace starling
