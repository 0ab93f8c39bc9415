#include "models/data/formats/folders/file_roles.h"

#include <algorithm>
#include <span>
#include <utility>
#include "models/data/formats/folders/folder_names.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using FileUsers = std::vector<std::optional<std::string>>;
/// A file's folders, and then its stem.
using PathLevels = std::vector<std::string>;

/// Both ann.lee.csv.gz and ann.lee.snappy.parquet give ann.lee, and 10.0.0.1 stays.
std::string stem_of(std::string name) {
  static const std::set<std::string> codecs{"gz", "gzip", "snappy", "zstd", "lz4", "brotli"};
  bool has_format = true;
  for (std::size_t dot = name.rfind('.'); dot != std::string::npos; dot = name.rfind('.')) {
    const std::string ending = lower_case(name.substr(dot + 1));
    if (!ending.empty() && !codecs.contains(ending) &&
        (parse_integer(ending) || !std::exchange(has_format, false)))
      break;
    name.resize(dot);
  }
  return name.erase(0, name.find_first_not_of('.'));
}

std::vector<PathLevels> levels_of_paths(const std::vector<UsersFile>& files) {
  std::vector<PathLevels> paths;
  for (const UsersFile& file : files) {
    PathLevels& path = paths.emplace_back(split(file.name, '/'));
    if (path.empty()) path.emplace_back();
    path.back() = stem_of(path.back());
    for (std::size_t level = 0; level + 1 < path.size(); ++level) {
      if (const std::optional<FolderKey> key = key_in_folder(path[level])) path[level] = key->value;
    }
  }
  drop_shared_folders(paths);
  return paths;
}

bool is_listed_in(const Settings& settings, const char* key, const std::string& column) {
  if (!settings.has(key)) return false;
  const Node& given = settings.node(key);
  return std::ranges::any_of(given.is_scalar() ? std::span(&given, 1) : std::span(given.items),
                             [&](const Node& item) { return slug(item.text) == slug(column); });
}

/// The key that is called as owners are, or else the first that is not the label.
FileUsers users_by_key(const std::vector<UsersFile>& files, std::vector<FolderKey> keys,
                       const Settings& settings) {
  std::erase_if(keys,
                [&](const FolderKey& key) { return is_listed_in(settings, "label", key.name); });
  std::ranges::stable_partition(keys,
                                [](const FolderKey& key) { return names_owners({key.name}); });
  FileUsers users(files.size());
  for (std::size_t i = 0; i < files.size() && !keys.empty(); ++i) {
    for (const FolderKey& key : keys_in_path(files[i].path)) {
      if (key.name != keys.front().name) continue;
      if (key.value.empty()) {
        throw InputError({files[i].path}, text("its rows have no {}, and so no user; name another "
                                               "column in data.device, or remove the folder",
                                               quote(key.name)));
      }
      users[i] = key.value;
    }
  }
  return users;
}

FileUsers users_by_layout(const std::vector<UsersFile>& files, const std::vector<PathLevels>& paths,
                          const Settings& settings) {
  const std::vector<FolderLevel> levels = given_layout(settings, false);
  FileUsers users(files.size());
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (paths[i].size() < levels.size() || paths[i].front().empty()) {
      if (!files[i].is_for_training) continue;
      settings.fail("layout", files[i].path.empty()
                                  ? "is for a folder of files"
                                  : text("has more levels than {}", quote(files[i].path)));
    }
    users[i] = user_in_folders(paths[i], levels);
  }
  return users;
}

/// The first level whose names are all those of owners.
std::optional<std::size_t> level_of_owners(const std::vector<UsersFile>& files,
                                           const std::vector<PathLevels>& paths) {
  const bool has_training = std::ranges::any_of(files, &UsersFile::is_for_training);
  for (std::size_t level = 0;; ++level) {
    std::set<std::string> names;
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (has_training && !files[i].is_for_training) continue;
      if (level >= paths[i].size()) return std::nullopt;
      names.insert(paths[i][level]);
    }
    if (names_owners(names)) return level;
  }
}

}  // namespace

FileUsers users_of_files(const std::vector<UsersFile>& files, const Settings& settings,
                         const std::string& source) {
  if (settings.has("device") && settings.has("layout"))
    settings.fail("layout", "has no effect, since data.device says whose each row is");
  if (files.empty()) return {};
  const std::vector<PathLevels> paths = levels_of_paths(files);
  if (settings.has("layout")) return users_by_layout(files, paths, settings);
  const std::vector<FolderKey> keys = keys_in_path(files.front().path);
  if (!keys.empty())
    return settings.has("device") ? FileUsers(files.size()) : users_by_key(files, keys, settings);

  const std::optional<std::size_t> owners = level_of_owners(files, paths);
  const std::vector levels(owners.value_or(0) + 1, FolderLevel::kUser);
  FileUsers users(files.size());
  std::set<std::string> folders;
  std::optional<std::string> of_several_files;
  for (std::size_t i = 0; i < files.size(); ++i) {
    // Folders of shards are the subsets of a repository, unless their names say otherwise.
    if (paths[i].size() < levels.size() || paths[i].front().empty() ||
        (!owners && shard_named(files[i].path)))
      continue;
    const std::string user = user_in_folders(paths[i], levels);
    users[i] = user;
    if (paths[i].size() > 1 && files[i].is_for_training && !folders.insert(user).second)
      of_several_files = user;
  }
  if (of_several_files && !owners && !settings.has("device")) {
    log_info(
        text("{}: each folder, such as {}, is a user; if its files are, set data.layout to "
             "[any, user]",
             source, quote(*of_several_files)));
  }
  return users;
}

}  // namespace starling
